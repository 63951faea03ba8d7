<?php

declare(strict_types=1);

require_once 'PhpAmqpLib/autoload.php';

// VorpalBunny\Tests\Rig\Broker is rig/Broker.php.
spl_autoload_register(static function (string $class): void {
    if (preg_match('/^VorpalBunny\\\\Tests\\\\(\w+)\\\\(\w+)$/', $class, $name)) {
        require __DIR__ . '/' . strtolower($name[1]) . "/$name[2].php";
    }
});
