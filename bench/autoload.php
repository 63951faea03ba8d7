<?php

declare(strict_types=1);

// VorpalBunny\Bench\Clients\Floor is clients/Floor.php.
spl_autoload_register(static function (string $class): void {
    if (preg_match('/^VorpalBunny\\\\Bench\\\\(\w+)\\\\(\w+)$/', $class, $name)) {
        require __DIR__ . '/' . strtolower($name[1]) . "/$name[2].php";
    }
});
