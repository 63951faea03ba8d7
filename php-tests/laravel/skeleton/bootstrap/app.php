<?php

declare(strict_types=1);

use Illuminate\{Contracts, Foundation};

require_once 'Illuminate/autoload.php';
require_once __DIR__ . '/../vendor/autoload.php';

$app = new Foundation\Application(dirname(__DIR__));
// Debian has moved the framework's own configuration from where Laravel 11 and later look for it.
method_exists($app, 'dontMergeFrameworkConfiguration') && $app->dontMergeFrameworkConfiguration();
$app->singleton(Contracts\Console\Kernel::class, Foundation\Console\Kernel::class);
$app->singleton(Contracts\Debug\ExceptionHandler::class, Foundation\Exceptions\Handler::class);
$app->booted(fn ($app) => require __DIR__ . '/booted.php');
return $app;
