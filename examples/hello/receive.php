<?php

// Each message is acked when the handler returns. Ctrl-C ends consume().

declare(strict_types=1);

use VorpalBunny\Delivery;

$vb = new VorpalBunny('localhost');
$vb->declareQueue('hello');
echo "Waiting\n";
$vb->consume('hello', function (Delivery $delivery): void {
    echo "Received $delivery->body\n";
});
