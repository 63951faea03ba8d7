<?php

// Usage: php click.php COUNT

declare(strict_types=1);

$vb = new VorpalBunny('localhost');
$vb->declareQueue('clicks', 'quorum');
for ($number = 1; $number <= $argv[1]; $number++) {
    $vb->publishDeferred('', 'clicks', json_encode(['page' => "/item/$number"]));
}
$vb->flush();
