<?php

declare(strict_types=1);

// The application's bin/console.

use Symfony\Bundle\FrameworkBundle\Console\Application;
use VorpalBunny\Tests\Symfony\Kernel;

require __DIR__ . '/boot.php';

(new Application(new Kernel(getenv('APP_DIRECTORY'))))->run();
