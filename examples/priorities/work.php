<?php

// One connection serves both queues, and mail.bulk only while mail.urgent is empty.

declare(strict_types=1);

use VorpalBunny\Delivery;

$vb = new VorpalBunny('localhost');
$vb->declareQueue('mail.urgent', 'quorum');
$vb->declareQueue('mail.bulk', 'quorum');
echo "Waiting\n";
$vb->consume(['mail.urgent', 'mail.bulk'], function (Delivery $mail): void {
    echo "Sent $mail->body from $mail->queue\n";
});
