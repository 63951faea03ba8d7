<?php

// A row that is not JSON fails its batch, which is then handled row by row. Only the bad one ends in clicks.dead.

declare(strict_types=1);

use VorpalBunny\Delivery;

$vb = new VorpalBunny('localhost');
$vb->declareQueue('clicks', 'quorum');
echo "Waiting\n";
$vb->consumeBatch('clicks', function (array $batch): void {
    $rows = array_map(fn (Delivery $click): mixed => $click->json(), $batch);
    echo 'Stored ', count($rows), " rows\n"; // Stands for one INSERT.
}, size: 100, wait: 1);
