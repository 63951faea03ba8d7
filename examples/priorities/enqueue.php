<?php

// Usage: php enqueue.php urgent|bulk SUBJECT

declare(strict_types=1);

$vb = new VorpalBunny('localhost');
$vb->declareQueue("mail.$argv[1]", 'quorum');
$vb->publish('', "mail.$argv[1]", $argv[2]);
