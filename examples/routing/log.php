<?php

// Usage: php log.php LEVEL TEXT

declare(strict_types=1);

[, $level, $text] = $argv;

$vb = new VorpalBunny('localhost');
$vb->declareExchange('logs', 'direct');
try {
    $vb->publish('logs', $level, $text);
} catch (VorpalBunny\UnroutableException) {
    echo "Nobody watches the level $level\n";
}
