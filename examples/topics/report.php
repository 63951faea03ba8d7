<?php

// Usage: php report.php BUILDING.ROOM.QUANTITY VALUE

declare(strict_types=1);

[, $sensor, $value] = $argv;

$vb = new VorpalBunny('localhost');
$vb->declareExchange('sensors', 'topic');
// A reading that has waited a minute is no longer worth having.
$vb->publish('sensors', $sensor, $value, ['expiration' => 60_000], mandatory: false);
