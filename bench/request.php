<?php

declare(strict_types=1);

// The page that FPM serves: one publish, and the nanoseconds from `new` to the confirm.

require __DIR__ . '/autoload.php';

$client = new $_GET['client']($_GET['address'], $_GET['queue'], str_repeat('x', 256));
$start = hrtime(true);
$client->connect();
$client->publish();
echo hrtime(true) - $start;
