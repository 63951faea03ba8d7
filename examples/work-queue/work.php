<?php

// Run several: they share the jobs, and the job of one that is killed goes to another.

declare(strict_types=1);

use VorpalBunny\Delivery;

$vb = new VorpalBunny('localhost');
$vb->declareQueue('thumbnails', 'quorum');
echo "Waiting\n";
$done = $vb->consume('thumbnails', function (Delivery $job): void {
    usleep(300_000); // Stands for the work.
    echo "Resized $job->body\n";
});
echo "Stopping after $done jobs\n";
