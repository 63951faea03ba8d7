<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Symfony;

use VorpalBunny\Tests\Rig\BrokerTestCase;
use VorpalBunny\Tests\Rig\Process;

abstract class SymfonyTestCase extends BrokerTestCase
{
    /** The name of the queue and exchange of the transport "async". Those of "failed" have -failed added. */
    protected string $queue;

    protected function setUp(): void
    {
        parent::setUp();
        $this->queue = $this->queueName('-failed', '-b', '.dead');
    }

    protected function dsn(string $suffix = '', string $scheme = 'vorpal', int $port = 5672): string
    {
        // The container reads a single % as the start of a parameter.
        return "$scheme://guest:guest@127.0.0.1:$port/%%2f/$this->queue$suffix";
    }

    /**
     * @param array $async Keys for the transport "async", which retries twice.
     * @param array $more Further transports.
     */
    protected function app(array $async = [], array $more = [], string $scheme = 'vorpal'): App
    {
        $async += ['dsn' => $this->dsn('', $scheme), 'retry_strategy' => ['max_retries' => 2, 'delay' => 100]];
        $transports = ['async' => $async] + $more + ['failed' => $this->dsn('-failed', $scheme)];
        return new App(['failure_transport' => 'failed', 'transports' => $transports]);
    }

    /** @return list<string> */
    protected static function jobs(int $count, string $name = 'job'): array
    {
        return array_map(fn (int $number) => "$name $number", range(1, $count));
    }

    protected static function assertStops(Process $worker): void
    {
        $worker->signal(SIGTERM);
        self::assertSame(0, $worker->wait(), $worker->describe());
    }

    /** @return list<string> The names of the jobs in a queue, which is emptied. */
    protected static function drainJobs(string $queue): array
    {
        $name = fn (string $body) => preg_replace('/.*?"name";s:\d+:"(.*?)".*/s', '$1', stripslashes($body));
        return array_map($name, self::observer()->bodies($queue));
    }
}
