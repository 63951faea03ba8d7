<?php

declare(strict_types=1);

require_once 'PhpAmqpLib/autoload.php';

// VorpalBunny\Tests\Rig\Broker is rig/Broker.php.
spl_autoload_register(static function (string $class): void {
    if (preg_match('/^VorpalBunny\\\\Tests\\\\(\w+)\\\\(\w+)$/', $class, $name)) {
        require __DIR__ . '/' . strtolower($name[1]) . "/$name[2].php";
    }
});

// VorpalBunny\Testing\Message is integrations/testing/src/Message.php.
spl_autoload_register(static function (string $class): void {
    if (preg_match('/^VorpalBunny\\\\(\w+)\\\\(.+)$/', $class, $name)) {
        $path = dirname(__DIR__) . '/integrations/' . strtolower($name[1]) . '/src/' . strtr($name[2], '\\', '/');
        is_file("$path.php") && require "$path.php";
    }
});
