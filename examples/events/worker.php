<?php

// A RuntimeException is a passing fault: the event waits and comes again.
// A LogicException is a bug: the event goes to mailer.dead, until replay.php is run.

declare(strict_types=1);

use VorpalBunny\Delivery;

$events = new VorpalBunny\Dispatcher(new VorpalBunny('localhost'));

$events->on('user.registered', function (Delivery $event): void {
    $name = $event->json()['name'] ?? throw new LogicException('A user without a name');
    echo "Welcomed $name\n";
});

$events->on('invoice.*', function (Delivery $event): void {
    if ($event->attempt === 1) {
        throw new RuntimeException('The mail server is busy');
    }
    echo "Mailed $event->routing_key on attempt $event->attempt\n";
});

$events->declare('mailer');
echo "Waiting\n";
$events->listen('mailer', retry: [1, 10, 60]);
