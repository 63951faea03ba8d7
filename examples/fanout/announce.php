<?php

// Usage: php announce.php TEXT

declare(strict_types=1);

$vb = new VorpalBunny('localhost');
$vb->declareExchange('announcements', 'fanout');
// It is no error if nobody is watching.
$vb->publish('announcements', '', $argv[1], mandatory: false);
