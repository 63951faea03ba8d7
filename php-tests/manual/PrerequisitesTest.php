<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Manual;

use Composer\Semver\Semver;
use PHPUnit\Framework\TestCase;
use VorpalBunny\Tests\Rig\Process;
use VorpalBunny\Tests\Rig\Sandbox;

/** The check that `make install`, `make package` and PIE's configure run before they build. */
final class PrerequisitesTest extends TestCase
{
    private const CHECK = __DIR__ . '/../../packaging/check-prerequisites';

    public function testEachMissingPrerequisiteIsNamedByItsPackage(): void
    {
        $check = new Process(['/bin/bash', self::CHECK, 'dh_php=dh-php'], [
            'PATH' => Sandbox::newDirectory('empty'),
            'PHP_CONFIG' => 'php-config',
        ]);

        self::assertSame(1, $check->wait());
        self::assertStringMatchesFormat('%abuild-essential%aphp-dev%adh-php%acargo%a', $check->errors());
    }

    /**
     * @testWith ["8.1.33", false]
     *           ["8.2.0", true]
     *           ["8.5.10", true]
     *           ["8.6.0RC3", true]
     *           ["8.7.0RC1", false]
     *           ["9.0.0-dev", false]
     */
    public function testItAndComposerRefuseAPhpThatCannotBuild(string $php, bool $builds): void
    {
        require_once 'Composer/Semver/autoload.php';
        $range = json_decode(file_get_contents(__DIR__ . '/../../composer.json'))->require->php;

        self::assertVerdict($builds, "PHP $php", self::check($php, '1.95.0'));
        self::assertSame($builds, Semver::satisfies($php, $range));
    }

    /**
     * @testWith ["1.63.0", false]
     *           ["1.92.1", false]
     *           ["1.93.0", true]
     *           ["1.100.0-nightly", true]
     */
    public function testItRefusesARustThatIsTooOld(string $rust, bool $builds): void
    {
        self::assertVerdict($builds, "Rust $rust. The extension needs 1.93", self::check('8.4.1', $rust));
    }

    /** Runs it with programs that claim those versions. */
    private static function check(string $php, string $rust): Process
    {
        $directory = Sandbox::newDirectory('programs');
        $programs = [
            'php-config' => "[ \$1 = --version ] && echo $php || echo " . PHP_BINARY,
            'rustc' => "echo 'rustc $rust (0000000 2026-01-01)'",
            'cargo' => '',
        ];
        foreach ($programs as $name => $code) {
            file_put_contents("$directory/$name", "#!/bin/sh\n$code\n");
            chmod("$directory/$name", 0755);
        }
        $own = ['PATH' => "$directory:/usr/bin", 'PHP_CONFIG' => 'php-config', 'RUSTC' => 'rustc'];
        return new Process([self::CHECK], $own + ['LIBCLANG_PATH' => $directory]);
    }

    private static function assertVerdict(bool $passes, string $complaint, Process $check): void
    {
        self::assertSame($passes ? 0 : 1, $check->wait(), $check->describe());
        self::assertSame(!$passes, str_contains($check->errors(), $complaint), $check->describe());
    }
}
