<?php

// A delayed message needs nothing special of its consumer.

declare(strict_types=1);

use VorpalBunny\Delivery;

$vb = new VorpalBunny('localhost');
$vb->declareQueue('reminders', 'quorum');
echo "Waiting\n";
$vb->consume('reminders', function (Delivery $reminder): void {
    echo "Reminder: $reminder->body\n";
});
