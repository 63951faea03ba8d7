<?php

// Run several: each has a temporary queue of its own, so each sees every announcement.

declare(strict_types=1);

$vb = new VorpalBunny('localhost');
$vb->declareExchange('announcements', 'fanout');
$subscription = $vb->subscribe();
$subscription->bind('announcements');
echo "Waiting\n";
while ($announcement = $subscription->next()) {
    echo "$announcement->body\n";
    $announcement->ack();
}
