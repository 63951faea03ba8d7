<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Laravel;

use VorpalBunny\Laravel\Settings;
use VorpalBunny\Tests\Rig\Broker;
use VorpalBunny\Tests\Rig\Process;
use VorpalBunny\Tests\Rig\Sandbox;
use VorpalBunny\Tests\Tls\Certificates;

/** The connection's options, the `rabbitmq:` commands, and installing the package. */
final class SettingsTest extends LaravelTestCase
{
    public static function refusals(): iterable
    {
        $cases = [
            'worker' => ['worker' => 'Horizon'],
            'connection' => ['connection' => 'App\Connection'],
            'network_protocol' => ['network_protocol' => 'udp'],
            'gatway' => ['gatway' => 'http://127.0.0.1'],
            'gateway' => ['gateway' => '127.0.0.1'],
            'after_commit' => ['after_commit' => 'perhaps'],
            'hosts' => ['hosts' => [['user' => 'one'], ['user' => 'other']]],
            'hosts.0' => ['hosts' => ['rabbit-1']],
            'hosts.0.port' => ['hosts' => [['port' => 'amqp']]],
            'hosts.0.pass' => ['hosts' => [['pass' => 'secret']]],
            'options.insist' => ['options' => ['insist' => true]],
            'options.queue.lazy' => ['options' => ['queue' => ['lazy' => true]]],
            'options.ssl_options.verify_peer' => ['secure' => 1, 'options' => ['ssl_options' => ['verify_peer' => 0]]],
        ];
        foreach ($cases as $option => $connection) {
            yield $option => [$option, $connection];
        }
    }

    /** @dataProvider refusals */
    public function testAnOptionThatCannotBeHonouredIsNamed(string $option, array $connection): void
    {
        self::assertThrows(\InvalidArgumentException::class, fn () => new Settings($connection), "'$option'");
    }

    public function testAFullConfigurationOfTheEarlierDriverWorksOverTls(): void
    {
        ['certfile' => $certificate, 'keyfile' => $key] = Certificates::identity('good');
        $port = Sandbox::freePort();
        $broker = (new Broker(Sandbox::freePort(), config: "listeners.ssl.default = 127.0.0.1:$port
            ssl_options.certfile = $certificate
            ssl_options.keyfile = $key
            ssl_options.verify = verify_none"))->start();
        $app = $this->app([
            'connection' => 'PhpAmqpLib\Connection\AMQPLazyConnection',
            'worker' => 'Default',
            'lazy' => 'false',
            'secure' => 'yes',
            'hosts' => [['host' => ' 127.0.0.1 ', 'port' => "$port", 'user' => null, 'password' => '', 'vhost' => '/']],
            'options' => [
                'ssl_options' => ['cafile' => Certificates::of('ca'), 'local_cert' => null, 'verify_peer' => true],
                'heartbeat' => '10',
                'connection_timeout' => 2.5,
                'read_timeout' => 6,
                'channel_rpc_timeout' => 0,
                'queue' => ['job' => 'VladimirYuldashev\LaravelQueueRabbitMQ\Queue\Jobs\RabbitMQJob'],
                'vorpal' => ['connection_name' => 'shop'],
            ],
        ]);

        $app->dispatch(['one']);
        $worker = $app->start('queue:work');
        $app->awaitRuns(1);

        $connections = $broker->admin()->connections('guest');
        self::assertContains(10, array_column($connections, 'heartbeat'));
        self::assertSame(['shop'], array_unique(array_column($connections, 'name')));
        $worker->stop();
        $broker->stop(SIGKILL);
    }

    public function testTheEnvironmentIsReadAlsoIntoACachedConfiguration(): void
    {
        $app = new App([]);
        $user = self::user();
        $app->write('.env', "RABBITMQ_QUEUE=$this->queue\nRABBITMQ_USER=$user\nRABBITMQ_PASSWORD=" . self::PASSWORD);
        $app->artisan('config:cache');
        unlink("$app->path/.env");

        $sessions = $app->evaluate('dispatch(new Task("one")); return VorpalBunny::sessions();');

        self::assertStringContainsString($user, $sessions[0]['url']);
        self::assertSame(1, self::observer()->count($this->queue));
    }

    public function testADeploymentsCommandsWork(): void
    {
        $app = $this->app(['options' => ['queue' => ['exchange' => $exchange = self::name('exchange')]]]);
        $app->artisan('rabbitmq:exchange-declare', $exchange, '--type=topic');
        self::assertStringContainsString('exists', $app->artisan('rabbitmq:exchange-declare', $exchange));
        $app->artisan('rabbitmq:queue-declare', $this->queue, '--quorum=1');
        $app->artisan('rabbitmq:queue-bind', $this->queue, $exchange, '--routing-key=#');
        $app->dispatch(['throws-once', 'left']);

        $app->artisan('rabbitmq:consume', '--max-jobs=1', '--tries=2', '--prefetch-count=1', '--max-priority=3');

        self::assertSame([['throws-once#1'], []], [$app->runs(), $app->failures()]);
        self::assertSame('quorum', self::broker()->admin()->queueArguments($this->queue)['x-queue-type']);
        self::observer()->waitForCount($this->queue, 2);
        self::assertStringContainsString('removed: 2', $app->artisan('rabbitmq:queue-purge', $this->queue));
        self::assertSame(1, $app->start('rabbitmq:queue-delete', $this->queue, '--empty=1')->wait());
        $app->artisan('rabbitmq:queue-delete', $this->queue);
        $app->artisan('rabbitmq:exchange-delete', $exchange);
        self::assertNotContains($this->queue, self::broker()->admin()->queues());
        self::observer()->declareExchange($exchange, 'fanout');
    }

    public function testComposerInstallsBothPackagesAndLaravelFindsTheDriver(): void
    {
        $app = $this->app();
        Process::run(['rm', '-r', "$app->path/vendor"]);
        $app->write('composer.json', json_encode([
            'repositories' => [['packagist.org' => false], ['type' => 'path', 'url' => dirname(App::PACKAGE) . '/*']],
            // The frameworks are Debian's.
            'replace' => ['laravel/framework' => '*', 'monolog/monolog' => '*'],
            'autoload' => ['psr-4' => [__NAMESPACE__ . '\\' => __DIR__, 'App\\' => 'app/']],
        ]));
        $app->configure('logging', ['default' => 'amqp', 'channels' => ['amqp' => [
            'driver' => 'monolog',
            'handler' => 'VorpalBunny\Monolog\AmqpHandler',
            'handler_with' => ['broker' => self::url(), 'exchangeName' => 'amq.topic'],
            'formatter' => 'default',
        ]]]);
        self::observer()->bind($log = $this->queue(), 'amq.topic', 'error.local');

        Process::run(
            ['composer', '-n', '-d', $app->path, 'require', 'vorpal-bunny/laravel:@dev', 'vorpal-bunny/monolog:@dev'],
            ['COMPOSER_HOME' => Sandbox::newDirectory('composer'), 'COMPOSER_MIRROR_PATH_REPOS' => '1'],
        );
        $app->dispatch(['throws']);
        $app->workOff();

        self::assertSame(['throws#1'], $app->runs());
        self::assertSame('The job failed', json_decode(self::observer()->only($log)->getBody())->message);
    }
}
