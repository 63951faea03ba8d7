<?php

// Usage: php remind.php SECONDS TEXT
// The broker keeps the reminder, so neither this script nor the worker has to be running in between.

declare(strict_types=1);

[, $seconds, $text] = $argv;

$vb = new VorpalBunny('localhost');
$vb->declareQueue('reminders', 'quorum');
$vb->publish('', 'reminders', $text, ['delay' => (float) $seconds]);
echo "Due in $seconds s\n";
