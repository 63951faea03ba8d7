<?php

declare(strict_types=1);

require_once __DIR__ . '/../php-tests/autoload.php';

spl_autoload_register(static function (string $class): void {
    if (preg_match('/^VorpalBunny\\\\Chaos\\\\(\w+)$/', $class, $name)) {
        require __DIR__ . "/$name[1].php";
    }
});
