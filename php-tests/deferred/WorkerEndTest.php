<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Deferred;

use VorpalBunny\Tests\Rig\{Apache, BrokerTestCase, Fpm, Php, Proxy, Route, Wait};

/** A web server that ends a worker takes none of its deferred messages with it. */
final class WorkerEndTest extends BrokerTestCase
{
    private ?Proxy $proxy;

    protected function tearDown(): void
    {
        $this->proxy = null;
        parent::tearDown();
    }

    /** @dataProvider routes */
    public function testEveryCompletedPageKeepsItsMessageThroughTenReloads(Route $route): void
    {
        [$fpm, $queue, $completed] = [new Fpm(4, pool: 'pm.max_requests = 20'), $this->queue(), []];
        $page = $fpm->page($this->overASlowLink($route, $queue) . '$bunny->publishDeferred("", $queue, $_GET["n"]);');

        // After a reload every worker is new, so the first rounds are those whose messages have furthest to go.
        foreach (range(1, 10) as $reload) {
            $queries = array_map(fn (int $page) => ['n' => "$reload.$page"], range(1, $reload % 3 ? 4 : 90));
            iterator_to_array($fpm->getMany($page, $queries));
            array_push($completed, ...array_column($queries, 'n'));
            $workers = $fpm->workerPids();
            $fpm->process->signal(SIGUSR2);
            Wait::until(fn () => count(array_diff($fpm->workerPids(), $workers)) === 4
                && !array_intersect($fpm->workerPids(), $workers), 'new workers');
        }

        self::assertEqualsCanonicalizing($completed, self::observer()->bodies($queue));
        self::assertSame('', $fpm->errors());
    }

    public static function endings(): iterable
    {
        return self::onEachRoute([
            "FPM's reload" => [Fpm::class, SIGUSR2],
            "FPM's graceful stop" => [Fpm::class, SIGQUIT],
            "FPM's stop" => [Fpm::class, SIGTERM],
            "Apache's graceful restart" => [Apache::class, SIGUSR1],
            "Apache's graceful stop" => [Apache::class, SIGWINCH],
            "Apache's restart" => [Apache::class, SIGHUP],
            "Apache's stop" => [Apache::class, SIGTERM],
        ]);
    }

    /** @dataProvider endings */
    public function testAPageThatWorksOnAfterItsResponseKeepsItsMessage(Route $route, string $class, int $signal): void
    {
        [$server, $queue] = [new $class(), $this->queue()];
        if ($class === Fpm::class && $signal === SIGTERM) {
            // With the default of 0, FPM's SIGKILL follows its SIGTERM at once.
            $server = new Fpm(pool: "[global]\nprocess_control_timeout = 1");
        }
        $page = $server->page($this->overASlowLink($route, $queue) . <<<'PHP'
            $bunny->publishDeferred('', $queue, 'kept');
            header('Content-Length: 10');
            printf('%10d', getmypid());
            ob_get_level() && ob_end_flush();
            PHP_SAPI === 'fpm-fcgi' ? fastcgi_finish_request() : flush();
            for ($until = microtime(true) + 0.5; microtime(true) < $until; usleep(10_000));
            PHP);
        $worker = (int) ($server instanceof Fpm ? $server->get($page) : self::firstAnswer($server, $page));

        $server->process->signal($signal);

        Wait::until(fn () => !posix_kill($worker, 0), 'the worker to end');
        self::assertQueueHolds(['kept'], $queue);
        self::assertSame('', $server->errors());
    }

    public function testAPageThatRunsIntoRequestTerminateTimeoutKeepsWhatItDeferred(): void
    {
        [$fpm, $queue] = [new Fpm(pool: 'request_terminate_timeout = 1'), $this->queue()];
        $tally = dirname($page = $fpm->page($this->overASlowLink(Route::Amqp, $queue) . <<<'PHP'
            for (;; usleep(5000)) {
                $bunny->publishDeferred('', $queue, 'x');
                file_put_contents(__DIR__ . '/tally', '|', FILE_APPEND);
            }
            PHP)) . '/tally';

        self::assertThrows(\RuntimeException::class, fn () => $fpm->get($page), 'The FPM worker ended');

        self::assertContains(self::observer()->count($queue) - filesize($tally), [0, 1]);
        self::assertSame('', $fpm->errors());
    }

    /** @dataProvider routes */
    public function testWhatCannotLeaveBeforeFpmKillsTheWorkerIsLogged(Route $route): void
    {
        $fpm = new Fpm();
        $start = $this->overASlowLink($route, 'the.key');
        $this->proxy->now(Proxy::HOLD);
        $fpm->get($fpm->page($start . '$bunny->publishDeferred("", $queue, "x", ["message_id" => "the-id"]);'));

        $fpm->process->signal(SIGQUIT);

        $fpm->process->wait();
        self::assertStringMatchesFormat("%s'the.key'%s'the-id'%s ended its worker with signal 15\n", $fpm->errors());
    }

    /** Code that defines $bunny and $queue. */
    private function overASlowLink(Route $route, string $queue): string
    {
        $this->proxy = new Proxy(self::port($route));
        $this->proxy->delay(Proxy::DOWN, 0.02);
        return Php::define(['url' => self::url($route, via: $this->proxy), 'queue' => $queue])
            . '$bunny = new VorpalBunny($url);';
    }

    /** Reads the body as a browser does, without waiting for Apache to close the connection. */
    private static function firstAnswer(Apache $apache, string $page): string
    {
        return fread(fopen("http://127.0.0.1:$apache->port/" . basename($page), 'r'), 10);
    }
}
