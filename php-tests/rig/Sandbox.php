<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

/** What scripts/sandbox provides. Everything in the rig goes through it, so none of it runs outside. */
final class Sandbox
{
    /** A directory that is removed with the sandbox, created if need be. */
    public static function directory(string $name): string
    {
        $scratch = getenv('VB_SCRATCH') ?: throw new \LogicException('Run this through scripts/sandbox');
        is_dir("$scratch/$name") || mkdir("$scratch/$name", 0755, true);
        return "$scratch/$name";
    }

    public static function newDirectory(string $purpose): string
    {
        return self::directory($purpose . '-' . bin2hex(random_bytes(4)));
    }

    /** Below the ephemeral range, so that no outgoing connection takes it before its server does. */
    public static function freePort(): int
    {
        static $next = 20000;
        while (self::isListening(++$next)) {
            continue;
        }
        return $next;
    }

    /** Read from the kernel's table, since a probing connection would count as a client. */
    public static function isListening(int $port): bool
    {
        $sockets = file_get_contents('/proc/net/tcp') . @file_get_contents('/proc/net/tcp6');
        return (bool) preg_match(sprintf('/:%04X 0+:0000 0A /', $port), $sockets);
    }

    /** For /usr/bin/php, FPM and Apache, which on the conda stack are not the PHP that runs the tests. */
    public static function webEnvironment(): array
    {
        return ['PHP_INI_SCAN_DIR' => self::directory('ini/system')];
    }

    public static function webPhpVersion(): string
    {
        return exec('/usr/bin/php -n -r \'echo PHP_MAJOR_VERSION, ".", PHP_MINOR_VERSION;\'');
    }
}
