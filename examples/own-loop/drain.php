<?php

// Usage: php drain.php JOB...
// Queues the jobs, works until the queue is empty, and ends, as a cron job would. A job named busy is put off once.

declare(strict_types=1);

$vb = new VorpalBunny('localhost');
$vb->declareQueue('exports', 'quorum');
foreach (array_slice($argv, 1) as $job) {
    $vb->publish('', 'exports', $job);
}

$exports = $vb->subscribe('exports');
while (!$exports->isEmpty()) { // It throws during an outage, so that is never taken for an empty queue.
    $job = $exports->next(timeout: 1);
    if ($job?->body === 'busy' && $job->attempt === 1) {
        $job->retry(after: 60);
        echo "Put off $job->body\n";
    } elseif ($job) {
        echo "Exported $job->body\n";
        $job->ack();
    }
}
