<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Laravel;

use VorpalBunny\Tests\Rig\Process;
use VorpalBunny\Tests\Rig\Wait;

/** The options and signals of `queue:work`. */
final class WorkerTest extends LaravelTestCase
{
    public static function pauses(): array
    {
        $flag = fn (App $app) => "$app->path/storage/hold";
        $signal = fn (int $number) => fn (App $app, Process $worker) => $worker->signal($number);
        $pauses = [
            'SIGUSR2' => array_map($signal, [SIGUSR2, SIGCONT]),
            'maintenance' => [
                fn (App $app) => $app->write('storage/framework/down', '{}'),
                fn (App $app) => $app->artisan('up'),
            ],
            'a listener' => [fn (App $app) => touch($flag($app)), fn (App $app) => unlink($flag($app))],
        ];
        $command = fn (string $name) => fn (App $app, Process $worker, string $queue) => $app->artisan($name, $queue);
        $hasCommand = stream_resolve_include_path('Illuminate/Queue/Console/PauseCommand.php');
        return $pauses + ($hasCommand ? ['queue:pause' => [$command('queue:pause'), $command('queue:resume')]] : []);
    }

    /** @dataProvider queueTypes */
    public function testWorkersThatStopEarlyChargeNoOtherJob(array $connection): void
    {
        $app = $this->app($connection);
        $app->dispatch(range(1, 60));

        foreach (['--max-jobs=1', '--max-jobs=1', '--once', '--max-jobs=20', '--max-jobs=1'] as $limit) {
            $app->artisan('queue:work', $limit);
        }
        self::assertCount(24, $app->runs());
        $app->workOff();

        self::assertEqualsCanonicalizing(self::firstRuns(range(1, 60)), $app->runs());
        self::assertSame([], $app->failures());
    }

    /** @dataProvider queueTypes */
    public function testStopWhenEmptyRunsAllAndDoesNotSleep(array $connection): void
    {
        $app = $this->app($connection);
        $app->dispatch([...range(1, 500), 'begets']);

        self::assertTakes(0, 20, fn () => $app->workOff('--sleep=30'));

        self::assertSame(self::firstRuns([...range(1, 500), 'begets', 'child']), $app->runs());
    }

    public function testTheLastAcksBeforeAStopAreNotLost(): void
    {
        $app = $this->app(self::QUORUM);
        $app->dispatch(range(1, 1500));

        foreach (range(1, 5) as $start) {
            $app->artisan('queue:work', '--max-jobs=300', '--quiet');
        }

        self::assertEqualsCanonicalizing(self::firstRuns(range(1, 1500)), $app->runs());
        self::assertQueueHolds([], $this->queue);
    }

    public function testAnEarlierQueueGoesFirst(): void
    {
        $app = $this->app();
        $app->dispatch(['begets', ...range(101, 200)], "$this->queue.low");
        $app->dispatch(range(1, 100));

        $app->workOff("--queue=$this->queue,$this->queue.low");

        self::assertSame(self::firstRuns([...range(1, 100), 'begets', 'child', ...range(101, 200)]), $app->runs());
    }

    public function testAnIdleWorkerWakesForAJobAndForSigterm(): void
    {
        $app = $this->app();
        $worker = $this->worker($app, "--queue=$this->queue.low,$this->queue", '--sleep=60');

        foreach ([$this->queue, "$this->queue.low"] as $index => $queue) {
            $app->dispatch([$index], $queue);
            $app->awaitRuns($index + 1, 5);
        }
        $worker->signal(SIGTERM);

        self::assertSame(0, $worker->wait(5));
    }

    public function testAnIdleWorkerDoesNotSpinAndKeepsItsTimeLimit(): void
    {
        $app = $this->app(booted: '$app["queue"]->looping(fn () => ' . Task::class . '::note("round"));');

        self::assertTakes(1, 10, fn () => $app->artisan('queue:work', '--sleep=1', '--max-time=1'));

        self::assertLessThan(6, count($app->runs()));
    }

    public function testAJobThatComesAfterARestartIsLeftToTheNewCode(): void
    {
        $app = $this->app();
        $worker = $this->worker($app, '--sleep=60');

        $app->artisan('queue:restart');
        $app->dispatch(['new']);

        self::assertSame([0, []], [$worker->wait(), $app->runs()]);
        self::observer()->waitForCount($this->queue, 1);
    }

    public function testSigtermLetsTheJobFinishAndGivesBackTheRest(): void
    {
        $app = $this->app();
        $app->dispatch([...range(1, 50), 'waits', ...range(51, 70)]);
        $worker = $app->start('queue:work');
        $app->awaitRuns(51);

        $worker->signal(SIGTERM);
        $app->write('storage/go', '');

        self::assertSame([0, 51], [$worker->wait(), count($app->runs())]);
        self::observer()->waitForCount($this->queue, 20);
        self::assertCount(20, self::observer()->drain($this->queue));
    }

    /** @dataProvider pauses */
    public function testAPausedWorkerHidesNoJob(callable $pause, callable $resume): void
    {
        $app = $this->app(booted: '$app["queue"]->looping(fn () => !file_exists(storage_path("hold")));');
        $worker = $this->worker($app, '--sleep=1');

        $pause($app, $worker, $this->queue);
        $app->dispatch(range(1, 5));
        Wait::until(fn () => self::observer()->consumers($this->queue) === 0, 'the consumer to go');
        self::observer()->waitForCount($this->queue, 5);
        self::assertSame([], $app->runs());

        $resume($app, $worker, $this->queue);
        $app->awaitRuns(5);
        self::assertEqualsCanonicalizing(self::firstRuns(range(1, 5)), $app->runs());
    }

    public function testAJobThatWasPoppedAndLeftIsNotHeldAfterTheRequest(): void
    {
        $app = $this->app();
        $app->dispatch(['left']);

        $seen = $app->evaluate('$job = $app["queue"]->pop();
            $held = $app["queue"]->size();
            $app->terminate();
            return [$held, $app["queue"]->size(), $app["queue"]->pop("no-such-queue")];');

        self::assertSame([0, 1, null], $seen);
    }

    public function testAJobThatEndsARequestOfItsOwnIsNotRepeated(): void
    {
        $app = $this->app();
        $app->dispatch(['terminates']);

        $app->workOff('--tries=2');

        self::assertSame(['terminates#1'], $app->runs());
    }

    public function testAQueueBehindAnExchangeIsAwaited(): void
    {
        $app = $this->app(['options' => ['queue' => ['exchange' => 'amq.direct']]]);
        $app->workOff();
        $app->write('storage/log', '');
        $worker = $app->start('queue:work', '--sleep=0.2');
        Wait::until(fn () => str_contains($app->log(), "Queue '$this->queue' cannot be read"), 'the log');

        self::observer()->declareQueue($this->queue);
        self::observer()->bind($this->queue, 'amq.direct', $this->queue);
        $app->dispatch(['one']);

        $app->awaitRuns(1);
        self::assertTrue($worker->isRunning());
    }
}
