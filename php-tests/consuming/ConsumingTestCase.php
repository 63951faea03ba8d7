<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Consuming;

use PhpAmqpLib\Exception\AMQPProtocolChannelException;
use VorpalBunny\Delivery;
use VorpalBunny\Dispatcher;
use VorpalBunny\Tests\Rig\BrokerTestCase;
use VorpalBunny\Tests\Rig\Php;
use VorpalBunny\Tests\Rig\Process;
use VorpalBunny\Tests\Rig\Sandbox;
use VorpalBunny\Tests\Rig\Wait;

abstract class ConsumingTestCase extends BrokerTestCase
{
    protected const QUORUM = ['x-queue-type' => 'quorum'];
    /** Bounds every wait for a message, so that a fault fails its test instead of hanging the suite. */
    protected const PATIENCE = 15;

    /** Each passes the messages of $queue to $work, for $seconds or until nothing has come for that long. */
    protected const WAYS = [
        'consume' => '$vb->consume($queue, $work, seconds: $seconds);',
        'listen' => '(new VorpalBunny\Dispatcher($vb, ""))->on("#", $work)->listen($queue, seconds: $seconds);',
        'subscribe' => 'for ($own = $vb->subscribe($queue); $job = $own->next($seconds); $job->ack()) $work($job);',
    ];

    protected \VorpalBunny $vb;
    /** @var list<Delivery> What consume() has given its handler. */
    protected array $handled = [];
    /** @var list<\Throwable> What consume() has given on_error. */
    protected array $reported = [];

    public static function queueTypes(): array
    {
        return ['classic' => [[]], 'quorum' => [self::QUORUM]];
    }

    public static function ways(): array
    {
        return array_combine(array_keys(self::WAYS), array_map(fn (string $way) => [$way], array_keys(self::WAYS)));
    }

    protected function setUp(): void
    {
        parent::setUp();
        $this->iniSet('error_log', Sandbox::newDirectory('log') . '/errors');
        $this->vb = new \VorpalBunny(self::url());
    }

    /** An undeclared queue, cleaned up with the dead and wait queues that these tests cause. */
    protected function workQueueName(): string
    {
        return $this->queueName('.dead', '.wait.100', '.wait.300', '.wait.5000');
    }

    /** @param iterable<string|\PhpAmqpLib\Message\AMQPMessage> $messages */
    protected function queueOf(iterable $messages, array $arguments = []): string
    {
        self::observer()->declareQueue($queue = $this->workQueueName(), $arguments);
        self::observer()->publish($queue, $messages);
        return $queue;
    }

    /** @return list<string> */
    protected static function numbers(int $first, int $last): array
    {
        return array_map(strval(...), range($first, $last));
    }

    /** Consumes in this process, with one short retry unless $options say otherwise. */
    protected function consume(string $queue, ?callable $handler = null, mixed ...$options): int
    {
        $recording = function (Delivery $delivery) use ($handler): void {
            $this->handled[] = $delivery;
            $handler && $handler($delivery);
        };
        return $this->vb->consume($queue, $recording, ...$options + $this->defaultOptions());
    }

    protected function defaultOptions(): array
    {
        $report = fn (\Throwable $error) => $this->reported[] = $error;
        return ['retry' => [0.1], 'seconds' => self::PATIENCE, 'on_error' => $report];
    }

    /** One property of each handled delivery. */
    protected function handled(string $property): array
    {
        return array_map(fn (Delivery $delivery) => $delivery->$property, $this->handled);
    }

    protected static function throwing(\Throwable $error): \Closure
    {
        return fn () => throw $error;
    }

    /** Runs $code in another process, with $vb and $queue defined. */
    protected static function worker(string $queue, string $code, array $variables = []): Process
    {
        $variables += ['url' => self::url(), 'queue' => $queue];
        return Php::start("\$vb = new VorpalBunny(\$url); $code", $variables);
    }

    /** Runs $action, and returns what it wrote to PHP's error log. */
    protected static function logOf(callable $action): string
    {
        $before = ini_set('error_log', $log = Sandbox::newDirectory('log') . '/errors');
        try {
            $action();
        } finally {
            ini_set('error_log', $before);
        }
        return is_file($log) ? file_get_contents($log) : '';
    }

    /** Has the broker count that many returns for each of the first $count messages, as crashing workers would. */
    protected static function wear(string $queue, int $returns, int $count = 1): void
    {
        $total = self::observer()->count($queue);
        foreach (range(1, $returns) as $ignored) {
            self::observer()->onChannel(fn ($channel) => array_map(
                fn () => $channel->basic_get($queue),
                range(1, $count),
            ));
            self::observer()->waitForCount($queue, $total);
        }
    }

    /** A quorum queue with the broker's defaults, or one as listen() declares it. */
    protected function quorumQueueFor(string $way, iterable $messages): string
    {
        $queue = $this->workQueueName();
        $way === 'listen'
            ? (new Dispatcher($this->vb, ''))->declare($queue)
            : $this->vb->declareQueue($queue, 'quorum');
        self::observer()->publish($queue, $messages);
        return $queue;
    }

    /** @return list<string> */
    protected static function lines(Process $worker): array
    {
        return preg_split('/\n/', $worker->output(), flags: PREG_SPLIT_NO_EMPTY);
    }

    protected static function waitForConsumers(string $queue, int $count): void
    {
        Wait::until(fn () => self::observer()->consumers($queue) === $count, "$count consumers of $queue");
    }

    /** Empties the queue, once its consumers have gone and their unsettled messages have come back. */
    protected static function assertLeft(array $bodies, string $queue): void
    {
        self::waitForConsumers($queue, 0);
        self::observer()->waitForCount($queue, count($bodies));
        self::assertEqualsCanonicalizing($bodies, self::observer()->bodies($queue));
    }

    /** Empties the dead queue, which need not exist if it should hold nothing. */
    protected static function assertDead(array $bodies, string $queue): void
    {
        try {
            self::assertLeft($bodies, "$queue.dead");
        } catch (AMQPProtocolChannelException $missing) {
            self::assertSame([404, []], [$missing->getCode(), $bodies]);
        }
    }

    protected static function assertEndsCleanly(Process $worker, float $seconds = 30): void
    {
        self::assertSame([0, ''], [$worker->wait($seconds), $worker->errors()], $worker->describe());
    }
}
