<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Symfony;

use VorpalBunny\Tests\Rig\Wait;

/** messenger:consume, while all goes well. */
final class WorkerTest extends SymfonyTestCase
{
    public static function queueTypes(): array
    {
        return ['classic' => ['classic'], 'quorum' => ['quorum']];
    }

    /** @dataProvider queueTypes */
    public function testWorkersThatStopAtALimitChargeNothingAndKeepTheOrder(string $type): void
    {
        $app = $this->app(['options' => ['queues' => [$this->queue => ['arguments' => ['x-queue-type' => $type]]]]]);
        $app->dispatch(self::jobs(100));

        foreach ([1, 1, 40, 1, 1, 1, 55] as $limit) {
            $app->run("messenger:consume async --limit=$limit");
        }

        // Before RabbitMQ 4.3, a quorum queue's message is replaced by a copy at the end after three returns.
        $type === 'classic'
            ? self::assertSame(self::jobs(100), $app->journal())
            : self::assertEqualsCanonicalizing(self::jobs(100), $app->journal());
        self::assertSame([], $app->journal('charges'));
        self::assertSame([], preg_grep("/^$this->queue\\./", self::broker()->admin()->queues()));
    }

    public function testAnEarlierTransportGoesFirstAndTheQueuesOfOneTakeTurns(): void
    {
        $queues = [$this->queue => ['binding_keys' => ['a']], "$this->queue-b" => ['binding_keys' => ['b']]];
        $app = $this->app(['options' => ['exchange' => ['type' => 'direct'], 'queues' => $queues]]);
        $app->dispatch(self::jobs(3, 'low'), 'failed');
        $app->dispatch(self::jobs(100, 'a'), key: 'a');
        $app->dispatch(self::jobs(3, 'b'), key: 'b');

        $app->run("messenger:consume async --limit=1 --queues=$this->queue-b");
        $app->run('messenger:consume async failed --limit=105');

        $rest = array_slice(self::jobs(100, 'a'), 2);
        self::assertSame(['b 1', 'a 1', 'b 2', 'a 2', 'b 3', ...$rest, ...self::jobs(3, 'low')], $app->journal());
    }

    public function testAnIdleWorkerWakesForEitherTransportLongBeforeItsSleepIsOver(): void
    {
        $plain = ['serializer' => PlainSerializer::class];
        $app = $this->app($plain, ['low' => ['dsn' => $this->dsn('-b')] + $plain]);
        $app->run('messenger:setup-transports');
        $worker = $app->start('messenger:consume async low --sleep=20');
        Wait::until(fn () => self::observer()->consumers("$this->queue-b"), 'the worker');

        foreach (['-b', '', '-b', '-b'] as $done => $suffix) {
            usleep(100_000);
            self::observer()->publish($this->queue . $suffix, ['job']);
            self::assertTakes(0, 2, fn () => $app->waitFor($done + 1));
        }
        usleep(100_000);
        self::assertTakes(0, 2, fn () => self::assertStops($worker));
    }

    public function testAnotherKindOfTransportIsNotSlowedDown(): void
    {
        $app = $this->app([], ['old' => $this->dsn('-b', 'amqp')]);
        $app->dispatch(self::jobs(30), 'old');

        self::assertTakes(0, 10, fn () => $app->run('messenger:consume async old --limit=30'));

        self::assertSame(self::jobs(30), $app->journal());
    }

    public function testATransportThatIsPassedOverGivesBackWhatItPrefetched(): void
    {
        $plain = ['serializer' => PlainSerializer::class];
        $app = $this->app($plain, ['low' => ['dsn' => $this->dsn('-b')] + $plain]);
        $app->dispatch(['waits', 'low'], 'low');
        $worker = $app->start('messenger:consume async low');
        $app->waitFor(1);
        self::observer()->publish($this->queue, array_fill(0, 200, 'sleeps 0.05'));
        $app->raise('go');

        Wait::until(fn () => self::observer()->consumers("$this->queue-b") === 0, 'the pause');

        self::observer()->waitForCount("$this->queue-b", 1);
        self::assertNotContains('low', $app->journal());
        self::observer()->onChannel(fn ($channel) => $channel->queue_purge($this->queue));
        Wait::until(fn () => in_array('low', $app->journal(), true), 'the low job');
        self::assertStops($worker);
    }

    public function testBatchesAreFullAndTheRestIsFlushed(): void
    {
        $app = $this->app();
        $app->evaluate('for ($n = 0; $n < 170; $n++) { $bus->dispatch(new BatchJob()); }');

        $worker = $app->start('messenger:consume async');
        $app->waitFor(3);
        Wait::until(fn () => self::observer()->count($this->queue) === 0, 'an empty queue');
        $app->waitFor(1, 'idle');
        self::assertStops($worker);

        self::assertSame(['50', '50', '50', '20'], $app->journal());
        self::assertQueueHolds([], $this->queue);
    }

    public function testASignalLetsTheJobFinishAndLeavesTheNextUntouched(): void
    {
        $app = $this->app();
        $app->dispatch(['waits', 'next']);
        $worker = $app->start('messenger:consume async');
        $app->waitFor(1);

        $worker->signal(SIGTERM);
        usleep(100_000);
        $app->raise('go');

        self::assertSame([0, ['waits']], [$worker->wait(), $app->journal()]);
        self::assertFalse(self::observer()->only($this->queue)->isRedelivered());
    }

    public function testTheTimeLimitAndStopWorkersEndAnIdleWorker(): void
    {
        $app = $this->app();
        $app->run('messenger:consume async --time-limit=1');
        $worker = $app->start('messenger:consume async');
        $app->waitFor(count($app->journal('idle')) + 1, 'idle');

        $app->run('messenger:stop-workers');

        self::assertSame(0, $worker->wait(10));
    }
}
