<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Symfony;

use VorpalBunny\Tests\Rig\Proxy;
use VorpalBunny\Tests\Rig\Sandbox;
use VorpalBunny\Tests\Rig\Wait;

/** messenger:consume, when jobs fail, workers die and the broker goes away. */
final class FaultTest extends SymfonyTestCase
{
    /**
     * @testWith ["classic", "vorpal"]
     *           ["quorum", "vorpal"]
     *           ["classic", "amqp"]
     */
    public function testAJobThatKillsItsWorkerFailsAndItsNeighboursAreNotCharged(string $type, string $from): void
    {
        $async = ['options' => ['queues' => [$this->queue => ['arguments' => ['x-queue-type' => $type]]]]];
        $jobs = [...self::jobs(60, 'before'), 'kills', ...self::jobs(60, 'after')];
        $this->app($async, scheme: $from)->dispatch($jobs);
        $app = $this->app($async);

        $worker = null;
        Wait::until(function () use ($app, &$worker): bool {
            $worker = $worker?->isRunning() ? $worker : $app->start('messenger:consume async');
            return count($app->journal('charges')) === 3 && count(array_unique($app->journal())) === 121;
        }, 'three attempts', 60);
        self::assertStops($worker);

        self::assertSame(['kills', 'kills', 'kills'], $app->journal('charges'));
        // A crash is only counted once the message has a marker, and it may take a crash or two to get one.
        self::assertContains(array_count_values($app->journal())['kills'], range(4, 7));
        self::assertSame([[], ['kills']], [self::drainJobs($this->queue), self::drainJobs("$this->queue-failed")]);
        self::assertSame([], preg_grep("/^$this->queue\\./", self::broker()->admin()->queues()));
    }

    public function testARetryReachesOnlyItsOwnQueueAndDeadLettersNothing(): void
    {
        $dead = $this->queue();
        $arguments = ['x-dead-letter-exchange' => '', 'x-dead-letter-routing-key' => $dead];
        $queues = [$this->queue => compact('arguments'), "$this->queue-b" => null];
        $app = $this->app(['options' => compact('queues')]);
        $app->dispatch(['fails']);

        $app->run("messenger:consume async --limit=3 --queues=$this->queue");

        self::observer()->waitForCount($dead, 1);
        self::assertSame([['fails'], ['fails']], [self::drainJobs("$this->queue-b"), self::drainJobs($dead)]);
    }

    public function testNoRetryIsMadeForAJobThatHasGoneBack(): void
    {
        $proxy = new Proxy(5672);
        $app = $this->app(['dsn' => $this->dsn(port: $proxy->port)]);
        $app->dispatch(['waits fails-once']);
        $worker = $app->start('messenger:consume async');
        $app->waitFor(1);

        $proxy->now(Proxy::RESET);
        $app->raise('go');
        $app->waitFor(2);
        $app->waitFor(count($app->journal('idle')) + 2, 'idle');

        self::assertStops($worker);
        self::assertCount(2, $app->journal());
        self::assertQueueHolds([], $this->queue);
    }

    public function testAJobStaysInItsQueueIfTheFailureTransportRefusesIt(): void
    {
        $full = ['arguments' => ['x-max-length' => 0, 'x-overflow' => 'reject-publish']];
        $failed = ['dsn' => $this->dsn('-failed'), 'options' => ['queues' => ["$this->queue-failed" => $full]]];
        $app = $this->app(['retry_strategy' => ['max_retries' => 0]], compact('failed'));
        $app->dispatch(['kills']);

        $ends = array_map(fn () => $app->start('messenger:consume async')->wait(), range(1, 3));

        self::assertSame([128 + SIGKILL, 128 + SIGKILL], array_slice($ends, 0, 2));
        self::assertSame(['kills'], $app->journal('charges'));
        self::observer()->waitForCount($this->queue, 1);
    }

    public function testALongJobKeepsItsConnection(): void
    {
        $app = $this->app(['options' => ['heartbeat' => 1]]);
        $app->dispatch(['waits', 'next']);
        $keepalive = str_contains($app->run('help messenger:consume'), '--keepalive') ? ' --keepalive=1' : '';

        $worker = $app->start("messenger:consume async --limit=2$keepalive");
        $app->waitFor(1);
        sleep(4);
        $app->raise('go');

        self::assertSame([0, ['waits', 'next']], [$worker->wait(), $app->journal()]);
        self::assertQueueHolds([], $this->queue);
    }

    public function testAJobThatOutlastsTheConsumerTimeoutEndsInTheFailureTransport(): void
    {
        $options = ['queues' => [$this->queue => ['arguments' => ['x-queue-type' => 'quorum']]]];
        $app = $this->app(['options' => $options, 'retry_strategy' => ['max_retries' => 0]]);
        $app->dispatch(['sleeps 3']);

        $settings = ['consumer_timeout' => 1000, 'channel_tick_interval' => 100];
        self::broker()->admin()->withSettings($settings, fn () => $app->run('messenger:consume async --limit=2'));

        self::assertSame([['sleeps 3'], ['sleeps 3']], [$app->journal(), self::drainJobs("$this->queue-failed")]);
    }

    public function testAUserWhoMayNotDeclareMarkersIsToldAndLosesNothing(): void
    {
        $this->app()->dispatch(['kills-once']);
        self::broker()->admin()->permit($user = self::user(), configure: '^$');
        $dsn = str_replace('guest:guest', "$user:" . self::PASSWORD, $this->dsn('?auto_setup=false'));
        $app = $this->app(compact('dsn'));
        $app->start('messenger:consume async')->wait();

        $worker = $app->start('messenger:consume async --limit=1');

        self::assertSame([0, ['kills-once', 'kills-once']], [$worker->wait(), $app->journal()]);
        self::assertStringContainsString('will not count as an attempt', $worker->errors());
    }

    /**
     * @testWith [100]
     *           [0]
     */
    public function testAnOutageIsLoggedAndRiddenOutAndNeverLooksEmpty(int $prefetch): void
    {
        $port = Sandbox::freePort();
        $options = ['prefetch_count' => $prefetch, 'call_timeout' => 1];
        $serializer = PlainSerializer::class;
        $app = $this->app(['dsn' => $this->dsn(port: $port)] + compact('serializer', 'options'));
        self::observer()->declareQueue($this->queue);
        $worker = $app->start('messenger:consume async --sleep=0.1');

        foreach ([1, 2] as $outage) {
            Wait::until(fn () => substr_count($worker->errors(), 'out of reach') === $outage, 'the log line');
            $idle = $app->journal('idle');
            self::observer()->publish($this->queue, ["job $outage"]);
            usleep(1_000_000);
            self::assertSame($idle, $app->journal('idle'));
            $proxy = new Proxy(5672, $port);
            $app->waitFor($outage);
            $app->waitFor(count($idle) + 2, 'idle');
            unset($proxy);
        }

        Wait::until(fn () => substr_count($worker->errors(), 'out of reach') === 3, 'the log line');
        self::assertStops($worker);
        self::assertSame(self::jobs(2), $app->journal());
    }

    public function testAQueueThatIsDeletedUnderAWorkerIsDeclaredAgain(): void
    {
        $app = $this->app();
        $worker = $app->start('messenger:consume async --sleep=0.1');
        $app->waitFor(1, 'idle');

        self::observer()->deleteQueue($this->queue);
        Wait::until(fn () => str_contains($worker->errors(), 'declared again'), 'the log line');
        $app->dispatch(['after']);

        $app->waitFor(1);
        self::assertStops($worker);
    }

    public function testAnErrorThatIsTooLongForTheHeadersIsCut(): void
    {
        $plain = ['serializer' => PlainSerializer::class];
        $app = $this->app($plain, ['failed' => ['dsn' => $this->dsn('-failed')] + $plain]);
        $app->dispatch(['fails-at-length']);

        $app->run('messenger:consume async --limit=3');

        self::assertQueueHolds(['fails-at-length'], "$this->queue-failed");
    }

    public function testAMessageThatCannotBeDecodedIsKeptForAReplay(): void
    {
        $app = $this->app();
        $app->run('messenger:setup-transports');
        self::observer()->publish($this->queue, ['garbage}']);

        $worker = $app->start('messenger:consume async');

        self::assertNotSame(0, $worker->wait());
        self::assertStringContainsString("$this->queue.dead", $worker->errors());
        self::assertQueueHolds([], $this->queue);
        self::assertSame(1, (new \VorpalBunny(self::url()))->replayDeadLetters($this->queue));
        self::assertQueueHolds(['garbage}'], $this->queue);
    }
}
