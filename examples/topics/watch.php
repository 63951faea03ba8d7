<?php

// Usage: php watch.php PATTERN
// * stands for one word and # for any number: try '*.*.humidity' or 'depot.#'.

declare(strict_types=1);

$vb = new VorpalBunny('localhost');
$vb->declareExchange('sensors', 'topic');
$readings = $vb->subscribe(prefetch: 100);
$readings->bind('sensors', $argv[1]);
echo "Waiting\n";
while ($reading = $readings->next()) {
    echo "$reading->routing_key = $reading->body\n";
    $reading->ack();
}
