<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Manual;

use VorpalBunny\Tests\Rig\Gateway;
use VorpalBunny\Tests\Rig\Process;
use VorpalBunny\Tests\Rig\Sandbox;

/** The steps of packaging/ that follow cargo's, on the products under test and in scratch directories. */
final class InstallTest extends ManualTestCase
{
    private const PUBLISH = '(new VorpalBunny("localhost"))->publish("test_exchange", "test", "Hello World!");';

    public function testTheModuleIsInstalledEnabledAndRemoved(): void
    {
        $prefix = Sandbox::newDirectory('prefix');
        file_put_contents("$prefix/10-directory.ini", "extension_dir=$prefix/modules\n");
        $answers = "[ \$1 = --extension-dir ] && echo $prefix/modules || echo " . PHP_BINARY;
        file_put_contents("$prefix/php-config", "#!/bin/sh\n$answers");
        chmod("$prefix/php-config", 0755);
        $environment = ['PHP_CONFIG' => "$prefix/php-config", 'PHP_INI_SCAN_DIR' => $prefix];

        Process::run([self::ROOT . '/packaging/module', 'install', self::module(getenv())], $environment);
        Process::run([PHP_BINARY, '-r', self::PUBLISH], $environment);
        self::assertQueueHolds(['Hello World!'], 'test');

        Process::run([self::ROOT . '/packaging/module', 'uninstall'], $environment);
        self::assertSame([], glob("$prefix/{,modules/}*vorpal*", GLOB_BRACE));
    }

    public function testTheDebianPackagesHoldWorkingProducts(): void
    {
        $dist = Sandbox::newDirectory('dist');
        $debian = ['PATH' => '/usr/bin:/bin:/usr/sbin:/sbin', 'PHP_CONFIG' => '/usr/bin/php-config'];
        $module = self::module(Sandbox::webEnvironment());
        $build = [self::ROOT . '/packaging/build-debs', $module, Gateway::binary(), $dist];
        Process::run($build, $debian, seconds: 180);
        [$extension, $daemon] = $packages = glob("$dist/*.deb");
        array_map(fn (string $package) => Process::run(['dpkg-deb', '--extract', $package, $dist]), $packages);
        [$api, $php] = [exec('/usr/bin/php-config --phpapi'), Sandbox::webPhpVersion()];
        $control = fn (string $package, string $file) => Process::run(['dpkg-deb', '--info', $package, $file]);

        self::assertStringContainsString("phpapi-$api", $control($extension, 'control'));
        self::assertStringContainsString('enmod "$version" ALL', $control($extension, 'postinst'));
        self::assertStringContainsString("enable 'vorpal-bunny-gateway.socket'", $control($daemon, 'postinst'));
        self::assertDoesNotMatchRegularExpression('/invoke (?!start).*socket/', $control($daemon, 'postinst'));
        self::assertSame(0600, fileperms("$dist/etc/default/vorpal-bunny-gateway") & 0777);

        $gateway = new Process(["$dist/usr/bin/vorpal-bunny-gateway"]);
        $gateway->waitForPort(15670);
        $code = self::PUBLISH . 'echo VorpalBunny::sessions()[0]["transport"];';
        $transport = Process::run(
            ['/usr/bin/php', "-dextension_dir=$dist/usr/lib/php/$api", '-r', $code],
            ['PHP_INI_SCAN_DIR' => "$dist/etc/php/$php/mods-available"],
        );
        self::assertSame('jsonrpc', $transport);
        self::assertQueueHolds(['Hello World!'], 'test');
    }

    public function testTheGatewaysSettingsFileNamesOnlyRealVariables(): void
    {
        $settings = file_get_contents(self::ROOT . '/packaging/debian/vorpal-bunny-gateway.default');
        preg_match_all('/VORPAL_BUNNY_\w+/', $settings, $variables);
        $help = Process::run([Gateway::binary(), '--help']);

        array_map(fn (string $variable) => self::assertStringContainsString("env: $variable", $help), $variables[0]);
    }

    public function testComposerRequiresTheStubsAndNeverLoadsThem(): void
    {
        $project = self::projectRequiring('stubs', 'vorpal-bunny/stubs');

        self::assertFileExists("$project/vendor/vorpal-bunny/stubs/VorpalBunny.php");
        // Without the extension, a stub that loaded would publish nothing and say nothing.
        $loads = "require '$project/vendor/autoload.php'; var_export(class_exists('VorpalBunny'));";
        self::assertSame('false', Process::run([PHP_BINARY, '-n', '-r', $loads]));
    }

    public function testComposerRequiresTheTestingPackageAndLoadsIt(): void
    {
        $project = self::projectRequiring('integrations/testing', 'vorpal-bunny/testing');

        $use = "require '$project/vendor/autoload.php'; echo (new VorpalBunny\Testing\InMemoryPublisher())->flush();";
        self::assertSame('0', Process::run([PHP_BINARY, '-r', $use]));
    }

    /** The directory of a new Composer project that has installed a package from this clone. */
    private static function projectRequiring(string $path, string $package): string
    {
        $project = Sandbox::newDirectory('project');
        file_put_contents("$project/composer.json", json_encode(['repositories' => [
            ['type' => 'path', 'url' => self::ROOT . "/$path", 'options' => ['symlink' => false]],
            ['packagist.org' => false],
        ]]));
        Process::run(
            ['/usr/bin/php', '/usr/bin/composer', '-n', "--working-dir=$project", 'require', '--dev', "$package:@dev"],
            ['COMPOSER_HOME' => "$project/home"] + Sandbox::webEnvironment(),
        );
        return $project;
    }

    /** The built extension, as a PHP with that environment loads it. */
    private static function module(array $environment): string
    {
        return parse_ini_file("$environment[PHP_INI_SCAN_DIR]/99-under-test.ini")['extension'];
    }
}
