<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Symfony;

use VorpalBunny\Tests\Rig\Process;
use VorpalBunny\Tests\Rig\Sandbox;

final class ComposerTest extends SymfonyTestCase
{
    private const CONSOLE = <<<'PHP'
        <?php
        require __DIR__ . '/vendor/autoload.php';
        foreach (['Bundle/FrameworkBundle', 'Component/Console', 'Component/Yaml', 'Component/Messenger'] as $package) {
            require "Symfony/$package/autoload.php";
        }
        class Kernel extends Symfony\Component\HttpKernel\Kernel
        {
            use Symfony\Bundle\FrameworkBundle\Kernel\MicroKernelTrait;
            public function __invoke(stdClass $message): void
            {
                echo "Handled $message->text";
            }
        }
        $kernel = new Kernel('prod', false);
        $kernel->boot();
        $stamp = new Symfony\Component\Messenger\Bridge\Amqp\Transport\AmqpStamp('key', AMQP_MANDATORY);
        $kernel->getContainer()->get('messenger.default_bus')->dispatch((object) ['text' => 'hello'], [$stamp]);
        (new Symfony\Bundle\FrameworkBundle\Console\Application($kernel))->run();
        PHP;
    private const CONFIG = <<<'YAML'
        framework:
            secret: jabberwock
            messenger:
                transports:
                    async: '%env(MESSENGER_TRANSPORT_DSN)%'
                routing:
                    stdClass: async
        services:
            handler:
                class: Kernel
                arguments: [prod, false]
                tags: [messenger.message_handler]
        YAML;
    private const BUNDLES = <<<'PHP'
        <?php return [
            Symfony\Bundle\FrameworkBundle\FrameworkBundle::class => ['all' => true],
            VorpalBunny\Symfony\VorpalBunnyBundle::class => ['all' => true],
        ];
        PHP;

    public function testAFreshApplicationInstallsThePackageFromAGitUrl(): void
    {
        [$repository, $project] = [Sandbox::newDirectory('repository'), Sandbox::newDirectory('project')];
        $git = ['git', '-C', $repository, '-c', 'user.name=Test', '-c', 'user.email=test@example.com'];
        Process::run(['cp', '-r', dirname(__DIR__, 2) . '/integrations/symfony/.', $repository]);
        foreach ([['init', '-b', 'main'], ['add', '.'], ['commit', '-m', 'The package']] as $arguments) {
            Process::run([...$git, ...$arguments]);
        }
        require_once __DIR__ . '/boot.php';
        $symfony = \Symfony\Component\HttpKernel\Kernel::VERSION;
        mkdir("$project/config/packages", recursive: true);
        $files = ['console.php' => self::CONSOLE, 'config/bundles.php' => self::BUNDLES];
        $files['config/services.yaml'] = self::CONFIG;
        // The sandbox reaches no registry, so Debian's Symfony stands in for Packagist's.
        $files['composer.json'] = json_encode([
            'repositories' => [['type' => 'git', 'url' => "file://$repository"], ['packagist.org' => false]],
            'provide' => ['symfony/messenger' => $symfony, 'symfony/event-dispatcher' => $symfony],
        ]);
        array_map(fn (string $name) => file_put_contents("$project/$name", $files[$name]), array_keys($files));

        Process::run(
            ['composer', '-n', "--working-dir=$project", 'require', 'vorpal-bunny/symfony:dev-main'],
            ['COMPOSER_HOME' => "$project/home"],
        );
        $output = Process::run(
            [PHP_BINARY, "$project/console.php", 'messenger:consume', 'async', '--limit=1'],
            ['MESSENGER_TRANSPORT_DSN' => "vorpal://localhost/%2f/$this->queue"],
        );

        self::assertStringContainsString('Handled hello', $output);
        self::assertQueueHolds([], $this->queue);
    }
}
