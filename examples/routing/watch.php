<?php

// Usage: php watch.php LEVEL...
// A direct exchange delivers a message to the queues bound with exactly its routing key.

declare(strict_types=1);

$vb = new VorpalBunny('localhost');
$vb->declareExchange('logs', 'direct');
$subscription = $vb->subscribe();
foreach (array_slice($argv, 1) as $level) {
    $subscription->bind('logs', $level);
}
echo "Waiting\n";
while ($line = $subscription->next()) {
    echo "[$line->routing_key] $line->body\n";
    $line->ack();
}
