<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Laravel;

use Illuminate\Queue\MaxAttemptsExceededException;
use Illuminate\Queue\TimeoutExceededException;
use VorpalBunny\Tests\Rig\Observer;

/** Jobs that throw, crash or hang, and those beside them. */
final class FailureTest extends LaravelTestCase
{
    public static function crashes(): array
    {
        $cutShort = MaxAttemptsExceededException::class;
        // The broker cannot tell that a job's first delivery ran, so that one SIGKILL goes uncounted.
        return [
            'SIGKILL, classic' => [[], 'kills', [1, 1, 2], $cutShort],
            'SIGKILL, quorum' => [self::QUORUM, 'kills', [1, 1, 2], $cutShort],
            'exit()' => [[], 'exits', [1, 2], $cutShort],
            'a fatal error' => [[], 'exhausts-memory', [1, 2], $cutShort],
            'a timeout, classic' => [[], 'hangs', [1, 2], TimeoutExceededException::class],
            'a timeout, quorum' => [self::QUORUM, 'hangs', [1, 2], TimeoutExceededException::class],
        ];
    }

    /** @dataProvider queueTypes */
    public function testAJobIsRetriedAfterItsBackoffThenStoredAndCanBeRetried(array $connection): void
    {
        $app = $this->app($connection);
        $app->dispatch(['throws']);

        self::assertTakes(1, 15, fn () => $app->artisan('queue:work', '--tries=3', '--backoff=0,1', '--max-jobs=3'));
        self::assertSame([\DomainException::class], $app->failures());
        self::assertFileExists("$app->path/storage/failed throws");
        self::assertQueueHolds([], $this->queue);

        $app->artisan('queue:retry', 'all');
        $app->workOff();
        self::assertSame(['throws#1', 'throws#2', 'throws#3', 'throws#1'], $app->runs());
    }

    /** @dataProvider crashes */
    public function testAJobThatEndsItsWorkersFailsAlone(array $connection, string $job, array $runs, string $why): void
    {
        $app = $this->app($connection);
        $app->dispatch([...range(1, 40), $job, ...range(41, 70)]);

        $this->workOffThroughCrashes($app, '--tries=2', '--timeout=1');

        $expected = [...self::firstRuns(range(1, 70)), ...array_map(fn (int $attempt) => "$job#$attempt", $runs)];
        self::assertEqualsCanonicalizing($expected, $app->runs());
        self::assertSame([$why], $app->failures());
        self::assertFileExists("$app->path/storage/failed $job");
        self::assertQueueHolds([], $this->queue);
    }

    public function testCrashesAreCountedWhereTheCacheEndsWithTheProcess(): void
    {
        $app = $this->app(booted: 'config(["cache.default" => "array"]);');
        $app->dispatch(['kills']);

        $this->workOffThroughCrashes($app);

        self::assertSame([MaxAttemptsExceededException::class], $app->failures());
        self::assertSame([], preg_grep("/^$this->queue.running/", self::broker()->admin()->queues()));
    }

    public function testCrashesAreCountedForAUserWhoMayNotDeclare(): void
    {
        $this->app()->dispatch(['kills']);
        self::broker()->admin()->permit($user = self::user(), configure: '');

        $this->workOffThroughCrashes($app = $this->app(self::host(user: $user)));

        self::assertSame([MaxAttemptsExceededException::class], $app->failures());
    }

    public function testAFailedJobIsRerouted(): void
    {
        self::observer()->declareQueue("$this->queue.failed");
        $app = $this->app(['options' => ['queue' => ['reroute_failed' => true]]]);
        $app->dispatch(['throws twice']);

        $app->workOff();

        self::observer()->waitForCount("$this->queue.failed", 1);
        self::assertSame([\DomainException::class], $app->failures());
        self::assertStringContainsString('So did failed()', $app->log());
        self::assertNotContains("$this->queue.dead", self::broker()->admin()->queues());
    }

    public function testAJobOutlivesAFailureStoreThatIsDown(): void
    {
        $app = $this->app();
        $app->dispatch(['throws']);
        $app->database()->exec('drop table failed_jobs');

        $app->workOff();

        self::assertStringContainsString("to '$this->queue.dead', as its failure could not be recorded", $app->log());
        self::assertSame(1, (new \VorpalBunny(self::url()))->replayDeadLetters($this->queue));
        self::assertStringContainsString('throws', self::observer()->only($this->queue)->getBody());
    }

    public function testMessagesThatAreNoJobsAreSetAside(): void
    {
        self::observer()->declareQueue($this->queue);
        self::observer()->publish($this->queue, $junk = ['', "\xff", '7', '{"job": []}']);
        $app = $this->app();
        $app->dispatch(['one']);

        $app->workOff();

        self::assertSame(['one#1'], $app->runs());
        self::assertQueueHolds($junk, "$this->queue.dead");
        self::assertStringContainsString('not a Laravel job', $app->log());
    }

    public function testAJobClassOfTheApplicationTakesForeignMessages(): void
    {
        self::observer()->declareQueue($this->queue);
        self::observer()->publish($this->queue, ['plain text']);
        $app = $this->app(['options' => ['queue' => ['job' => ForeignJob::class]]]);

        $app->workOff('--tries=2');

        self::assertSame(['plain text#1', 'plain text#2'], $app->runs());
    }

    public function testAJobThatItsHandlerLeftComesAgain(): void
    {
        $app = $this->app(['retry_after' => 1], 'class Idle { function fire() {} }');
        $app->evaluate('$app["queue"]->push("Idle");');

        self::assertTakes(1, 15, fn () => $app->artisan('queue:work', '--max-jobs=2'));

        self::assertSame([MaxAttemptsExceededException::class], $app->failures());
    }

    public function testAJobStaysIfItsRetryIsRefused(): void
    {
        $this->app()->dispatch(['throws']);
        self::broker()->admin()->permit($user = self::user(), write: '');
        $app = $this->app(self::host(user: $user));

        $app->artisan('queue:work', '--tries=2', '--max-jobs=1');

        self::assertStringContainsString('ACCESS_REFUSED', $app->log());
        self::observer()->waitForCount($this->queue, 1);
        self::assertSame(['attempts' => 0], Observer::headers(self::observer()->only($this->queue))['laravel']);
    }

    private function workOffThroughCrashes(App $app, string ...$options): void
    {
        for ($starts = 1; $app->start('queue:work', '--stop-when-empty', ...$options)->wait() !== 0; $starts++) {
            self::assertLessThan(8, $starts, $app->log());
            // The broker puts the worker's jobs back a moment after its end.
            $app->failures() || self::observer()->waitForCount($this->queue, 1);
        }
    }
}
