<?php

declare(strict_types=1);

// The page that FPM serves for Symfony: it boots the kernel, and prints the nanoseconds that one dispatch takes.

use VorpalBunny\Tests\Symfony\{Job, Kernel};

require dirname(__DIR__) . '/php-tests/symfony/boot.php';

$bus = (new Kernel($_GET['directory']))->bus();
$job = new Job('plain');
$start = hrtime(true);
$bus->dispatch($job);
echo hrtime(true) - $start;
