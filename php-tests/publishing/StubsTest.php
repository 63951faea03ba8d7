<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Publishing;

use PHPUnit\Framework\TestCase;
use VorpalBunny\Tests\Rig\Process;

final class StubsTest extends TestCase
{
    public function testStubsDeclareWhatTheExtensionDoes(): void
    {
        $withoutExtension = [PHP_BINARY, '-n', '-r', <<<'PHP'
            [, $signatures, $stubs] = $argv;
            require $signatures;
            spl_autoload_register(fn (string $class) => require "$stubs/" . strtr($class, '\\', '/') . '.php');
            $name = fn (string $file) => strtr(substr($file, strlen("$stubs/"), -strlen('.php')), '/', '\\');
            $classes = array_map($name, [...glob("$stubs/*.php"), ...glob("$stubs/*/*.php")]);
            echo VorpalBunny\Tests\Publishing\Signatures::of($classes);
            PHP, __DIR__ . '/Signatures.php', dirname(__DIR__, 2) . '/stubs'];

        $extension = Signatures::of((new \ReflectionExtension('vorpal_bunny'))->getClassNames());

        self::assertStringContainsString('VorpalBunny::publish(string $exchange', $extension);
        self::assertSame(Process::run($withoutExtension), $extension);
    }
}
