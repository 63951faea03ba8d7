<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Laravel;

use VorpalBunny\Tests\Rig\BrokerTestCase;
use VorpalBunny\Tests\Rig\Process;
use VorpalBunny\Tests\Rig\Wait;

abstract class LaravelTestCase extends BrokerTestCase
{
    protected const QUORUM = ['options' => ['queue' => ['quorum' => true]]];

    /** The connection's default queue. Nothing has declared it. */
    protected string $queue;

    public static function queueTypes(): array
    {
        return ['classic' => [[]], 'quorum' => [self::QUORUM]];
    }

    protected function setUp(): void
    {
        parent::setUp();
        $this->queue = $this->queueName('.dead', '.failed', '.low');
    }

    protected function app(array $connection = [], string $booted = ''): App
    {
        return new App($connection + ['queue' => $this->queue], $booted);
    }

    /** The part of a connection that names one host. */
    protected static function host(int $port = 5672, string $user = 'guest'): array
    {
        $password = $user === 'guest' ? 'guest' : self::PASSWORD;
        return ['hosts' => [['host' => '127.0.0.1'] + compact('port', 'user', 'password')]];
    }

    /** Starts a worker, and waits until it has subscribed. */
    protected function worker(App $app, string ...$options): Process
    {
        $worker = $app->start('queue:work', ...$options);
        $exists = fn () => in_array($this->queue, self::broker()->admin()->queues(), true);
        Wait::until(fn () => $exists() && self::observer()->consumers($this->queue) > 0, 'a consumer');
        return $worker;
    }

    /** @return list<string> What App::runs() gives for jobs that each ran once. */
    protected static function firstRuns(array $names): array
    {
        return array_map(fn (int|string $name) => "$name#1", $names);
    }
}
