<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Laravel;

use VorpalBunny\Tests\Rig\Fpm;
use VorpalBunny\Tests\Rig\Proxy;
use VorpalBunny\Tests\Rig\Route;
use VorpalBunny\Tests\Rig\Sandbox;
use VorpalBunny\UnavailableException;
use VorpalBunny\UnconfirmedException;
use VorpalBunny\UnroutableException;

final class DispatchTest extends LaravelTestCase
{
    /** @dataProvider routes */
    public function testAJobIsDispatchedAndRun(Route $route): void
    {
        $gateway = $route === Route::Gateway ? 'http://127.0.0.1:' . self::port($route) : null;
        $app = $this->app(['gateway' => $gateway] + self::host(user: self::user()));

        $sessions = $app->evaluate('dispatch(new Task("one")); return VorpalBunny::sessions();');
        $app->workOff();

        self::assertSame([$route->transport()], array_column($sessions, 'transport'));
        self::assertSame(['one#1'], $app->runs());
        self::assertSame('', $app->log());
        self::assertQueueHolds([], $this->queue);
    }

    public function testLaterRequestsOnlyPublish(): void
    {
        $proxy = new Proxy(self::port(Route::Amqp));
        $app = $this->app(self::host($proxy->port));
        $fpm = new Fpm();
        $page = $fpm->page($app->boot() . 'dispatch(new ' . Task::class . '("x")); echo "done";');
        $fpm->get($page);
        $proxy->turns();

        self::assertSame(['done', 'done'], [$fpm->get($page), $fpm->get($page)], $app->log());

        self::assertSame([Proxy::UP, Proxy::DOWN, Proxy::UP, Proxy::DOWN], array_column($proxy->turns(), 0));
        self::assertSame([1, 3], [$proxy->accepted(), self::observer()->count($this->queue)]);
    }

    public function testADispatchWithoutAConfirmThrows(): void
    {
        $proxy = new Proxy(self::port(Route::Amqp));
        $proxy->at(Proxy::DOWN, Route::Amqp->confirm(), Proxy::HOLD);

        $app = $this->app(self::host($proxy->port) + ['options' => ['read_timeout' => 1]]);

        self::assertSame(UnconfirmedException::class, self::thrownBy($app, 'dispatch(new Task("x"))'));
    }

    public function testTheNextHostIsTriedAndNoHostThrows(): void
    {
        $dead = self::host(Sandbox::freePort());
        $app = $this->app(['hosts' => [...$dead['hosts'], ...self::host()['hosts'], ...$dead['hosts']]]);
        $app->dispatch(['one']);
        self::assertSame(1, self::observer()->count($this->queue));

        $app->connect($dead + ['options' => ['read_timeout' => 0.3]]);
        self::assertSame(UnavailableException::class, self::thrownBy($app, 'dispatch(new Task("x"))'));
    }

    public function testAnUnroutableJobThrowsUnlessThatIsTurnedOff(): void
    {
        $options = ['options' => ['queue' => ['exchange' => self::name('exchange')]]];
        $app = $this->app($options);
        self::assertSame(UnroutableException::class, self::thrownBy($app, 'dispatch(new Task("x"))'));
        self::assertSame(UnroutableException::class, self::thrownBy($app, '$app["queue"]->bulk([new Task("x")])'));

        $app->connect($options + ['mandatory' => false]);
        self::assertNull(self::thrownBy($app, 'dispatch(new Task("x"))'));
    }

    public function testADeletedQueueIsDeclaredAgain(): void
    {
        $sizes = $this->app()->evaluate('$jobs = $app["queue"]->connection();
            foreach (["push" => new Task("x"), "bulk" => [new Task("x"), new Task("y")]] as $method => $argument) {
                $jobs->push(new Task("first"));
                (new VorpalBunny("amqp://localhost"))->deleteQueue($queue);
                $jobs->$method($argument);
                $sizes[] = $jobs->size();
            }
            return $sizes;', ['queue' => $this->queue]);

        self::assertSame([1, 2], $sizes);
    }

    public function testWhatExistsIsUsedAsItIsByAUserWhoMayNotDeclare(): void
    {
        self::observer()->declareQueue($this->queue, ['x-queue-type' => 'quorum', 'x-max-length' => 9]);
        self::observer()->declareExchange($exchange = self::name('exchange'), 'topic');
        self::observer()->bind($this->queue, $exchange, 'jobs.#');
        self::broker()->admin()->permit($user = self::user(), configure: '');
        $routed = ['options' => ['queue' => ['exchange' => $exchange, 'exchange_routing_key' => 'jobs.%s']]];

        foreach ([$routed, self::host(user: $user) + $routed, self::host(user: $user)] as $connection) {
            $app = $this->app($connection);
            $app->dispatch(['one']);
            $app->workOff();
            self::assertSame(['one#1'], $app->runs());
        }
    }

    public function testDelaysAreKeptInBulkTooAndMakeNoQueueOfTheirOwn(): void
    {
        $app = $this->app();
        $worker = $this->worker($app);

        $sent = $app->evaluate('$sent = microtime(true);
            dispatch(new Task("seconds"))->delay(1);
            dispatch(new Task("date"))->delay(now()->addSeconds(3));
            $app["queue"]->bulk([(new Task("bulk"))->delay(new DateInterval("PT2S")), new Task("now")]);
            dispatch(new Task("past"))->delay(now()->subDay());
            return $sent;');
        $app->awaitRuns(5);

        self::assertGreaterThan(2, microtime(true) - $sent);
        self::assertSame(self::firstRuns(['now', 'past']), array_values(preg_grep('/now|past/', $app->runs())));
        self::assertLessThan(array_search('bulk#1', $app->runs()), array_search('now#1', $app->runs()));
        self::assertSame([$this->queue], array_values(preg_grep("/^$this->queue/", self::broker()->admin()->queues())));
        $worker->stop();
    }

    public function testAfterCommitHoldsJobsBackInBulkToo(): void
    {
        $app = $this->app(['after_commit' => true]);

        $sizes = $app->evaluate('foreach (["rollBack", "commit"] as $end) {
                $app["db"]->beginTransaction();
                dispatch(new Task("single $end"));
                $app["queue"]->bulk([new Task("bulk $end"), (new Task("early $end"))->beforeCommit()]);
                $sizes[] = $app["queue"]->size();
                $app["db"]->$end();
            }
            return [...$sizes, $app["queue"]->size()];');
        $app->workOff();

        self::assertSame([1, 2, 4], $sizes);
        $jobs = ['early rollBack', 'early commit', 'single commit', 'bulk commit'];
        self::assertSame(self::firstRuns($jobs), $app->runs());
    }

    public function testBatchesAndChainsRunToTheirEnd(): void
    {
        $app = $this->app();
        $app->evaluate('Illuminate\Support\Facades\Bus::batch([new Task("a"), new Task("b")])->dispatch();
            dispatch(new Task("c"))->chain([new Task("d")]);');

        $app->workOff();

        self::assertSame(self::firstRuns(['a', 'b', 'c', 'd']), $app->runs());
        self::assertSame(0, $app->database()->query('select pending_jobs from job_batches')->fetchColumn());
    }

    public function testJobsAreCountedAndCleared(): void
    {
        $app = $this->app();
        self::assertStringContainsString('Cleared 0 jobs', $app->artisan('queue:clear'));
        $app->dispatch(range(1, 3));

        self::assertMatchesRegularExpression('/\[3\]|Size.* 3\b/', $app->artisan('queue:monitor', $this->queue));
        self::assertStringContainsString('Cleared 3 jobs', $app->artisan('queue:clear'));
        self::assertQueueHolds([], $this->queue);
    }

    public function testAnEnumNamesAQueue(): void
    {
        $this->app()->evaluate("enum Lane: string { case Low = '$this->queue.low'; }"
            . '$app["queue"]->push(new Task("x"), "", Lane::Low);');

        self::assertSame(1, self::observer()->count("$this->queue.low"));
    }

    private static function thrownBy(App $app, string $statement): ?string
    {
        return $app->evaluate("try { $statement; } catch (Throwable \$thrown) { return \$thrown::class; }");
    }
}
