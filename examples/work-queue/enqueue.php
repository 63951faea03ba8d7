<?php

// Usage: php enqueue.php FILE...

declare(strict_types=1);

$vb = new VorpalBunny('localhost');
$vb->declareQueue('thumbnails', 'quorum');
foreach (array_slice($argv, 1) as $file) {
    $vb->publish('', 'thumbnails', $file);
}
