<?php

declare(strict_types=1);

namespace VorpalBunny\Laravel;

use Illuminate\Contracts\Config\Repository;
use Illuminate\Queue\QueueManager;

final class ServiceProvider extends \Illuminate\Support\ServiceProvider
{
    public function register(): void
    {
        if ($this->app->make(Repository::class)->get('queue.connections.rabbitmq.driver') === Connector::DRIVER) {
            $this->mergeConfigFrom(__DIR__ . '/../config/rabbitmq.php', 'queue.connections.rabbitmq');
        }
        if ($this->app->runningInConsole()) {
            $this->app->instance(Work\PauseWatch::class, new Work\PauseWatch($this->app));
        }
        $this->callAfterResolving('queue', function (QueueManager $manager): void {
            $manager->addConnector(Connector::DRIVER, fn (): Connector => new Connector($this->app));
        });
    }

    public function boot(): void
    {
        if (!$this->app->runningInConsole()) {
            return;
        }
        $this->commands([
            Console\ExchangeDeclareCommand::class,
            Console\ExchangeDeleteCommand::class,
            Console\QueueBindCommand::class,
            Console\QueueDeclareCommand::class,
            Console\QueueDeleteCommand::class,
            Console\QueuePurgeCommand::class,
        ]);
        // During a switch, the earlier driver's package may still be installed. Its command of this name fails on
        // our connections, and the last to be registered wins.
        $this->app->booted(function (): void {
            /** @var array<string, array{driver: string}> $connections */
            $connections = $this->app->make(Repository::class)->get('queue.connections', []);
            if (in_array(Connector::DRIVER, array_column($connections, 'driver'), true)) {
                $this->commands([Console\ConsumeCommand::class]);
            }
        });
    }
}
