<?php

// Usage: php dispatch.php EVENT JSON
// For example: php dispatch.php user.registered '{"name": "Ada"}'

declare(strict_types=1);

$events = new VorpalBunny\Dispatcher(new VorpalBunny('localhost'));
$events->dispatch($argv[1], json_decode($argv[2], flags: JSON_THROW_ON_ERROR));
