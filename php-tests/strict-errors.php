<?php

// Loaded ahead of PHPUnit. Every diagnostic fails the test, except what a newer PHP deprecates
// in the distribution's libraries.

declare(strict_types=1);

set_error_handler(static function (int $level, string $message, string $file, int $line): bool {
    $inLibrary = $level === E_DEPRECATED && str_starts_with($file, '/usr/share/php/');
    if ($inLibrary || !(error_reporting() & $level)) {
        return true;
    }
    throw new ErrorException($message, 0, $level, $file, $line);
});
