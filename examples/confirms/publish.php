<?php

// Every publish is confirmed. The choice is when to wait: for each message, or once for many.

declare(strict_types=1);

$vb = new VorpalBunny('localhost');
$vb->declareQueue('orders', 'quorum');

$vb->publish('', 'orders', 'order 1');
echo "Confirmed 1\n";

foreach (range(2, 1000) as $number) {
    $vb->publishDeferred('', 'orders', "order $number");
}
echo 'Confirmed ', $vb->flush(), " more\n";

// A failure names its message, and leaves the others alone.
$vb->publishDeferred('', 'odrers', 'order 1001');
$vb->publishDeferred('', 'orders', 'order 1002');
try {
    $vb->flush();
} catch (VorpalBunny\FlushException $exception) {
    foreach ($exception->failures as $failure) {
        echo "Sending {$failure['message']} again: {$failure['exception']->getMessage()}\n";
        $vb->publish('', 'orders', $failure['message'], $failure['properties']);
    }
}
