<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Deferred;

use VorpalBunny;
use VorpalBunny\Tests\Rig\{BrokerTestCase, Php, Plugin, Proxy, Route, Sandbox, Wait};

/** In a process that keeps running, deferred messages leave, and their failures are heard, with no further call. */
final class BackgroundTest extends BrokerTestCase
{
    /** The script stops here until the test sends SIGUSR1. */
    private const PAUSE = 'pcntl_sigprocmask(SIG_BLOCK, [SIGUSR1]); echo "paused "; pcntl_sigwaitinfo([SIGUSR1]);';

    /** @dataProvider routes */
    public function testAMessageLeavesWithin100Milliseconds(Route $route): void
    {
        [$bunny, $queue, $delays] = [new VorpalBunny(self::url($route, self::user())), $this->queue(), []];

        // The best of several, as a busy machine can hold up any one. The pause lets the sender fall asleep.
        foreach (range(1, 5) as $count) {
            $start = microtime(true);
            $bunny->publishDeferred('', $queue, "$count");
            while (self::observer()->count($queue) < $count && microtime(true) < $start + 5) {
                usleep(2000);
            }
            $delays[] = microtime(true) - $start;
            usleep(150_000);
        }

        self::assertLessThan(0.1, min($delays));
        self::assertSame(5, $bunny->flush());
        self::assertQueueHolds(['1', '2', '3', '4', '5'], $queue);
    }

    public function testAMessageLeavesThroughThePlugin(): void
    {
        $bunny = new VorpalBunny(($plugin = new Plugin())->url());

        $bunny->publishDeferred('', 'test', 'x');

        self::assertSame(['x'], Wait::until($plugin->arrived(...), 'the message', 5));
        self::assertSame([1, ['x']], [$bunny->flush(), $plugin->arrived()]);
    }

    /** @dataProvider routes */
    public function testASilentBrokerHoldsUpNeitherTheScriptNorAnotherSession(Route $route): void
    {
        [$proxy, $queue] = [new Proxy(self::port($route)), $this->queue()];
        $silent = new VorpalBunny(self::url($route, via: $proxy), call_timeout: 20);
        $proxy->now(Proxy::HOLD);
        $silent->publishDeferred('', $queue, 'held');
        Wait::until($proxy->accepted(...), 'the sender to connect');

        self::assertTakes(0, 1, fn () => $silent->publishDeferred('', $queue, str_repeat('x', 100_000)));
        ($other = new VorpalBunny(self::url($route)))->publishDeferred('', $queue, 'free');

        self::observer()->waitForCount($queue, 1, 5);
        $proxy->release();
        self::assertSame([2, 1, 3], [$silent->flush(), $other->flush(), self::observer()->count($queue)]);
    }

    /** @dataProvider routes */
    public function testAnOutageIsLoggedAndFailsNothing(Route $route): void
    {
        $script = Php::start(
            '($bunny = new VorpalBunny($url, call_timeout: 1))->publishDeferred("", $queue, "x");'
            . self::PAUSE . 'echo $bunny->flush();',
            ['url' => $route->url($port = Sandbox::freePort()), 'queue' => $queue = $this->queue()],
        );
        Wait::until($script->errors(...), 'the log');

        $proxy = new Proxy(self::port($route), $port);

        self::observer()->waitForCount($queue, 1);
        $script->signal(SIGUSR1);
        self::assertSame([0, 'paused 1', 1], [$script->wait(), $script->output(), $proxy->accepted()]);
        self::assertStringMatchesFormat('VorpalBunny: 1 deferred %s still waiting %s refused%s', $script->errors());
        self::assertQueueHolds(['x'], $queue);
    }

    public function testAConfirmThatComesAfterTheTimeoutAndBeforeTheFlushCounts(): void
    {
        [$proxy, $queue] = [new Proxy(self::broker()->port), $this->queue()];
        $bunny = new VorpalBunny(self::url(via: $proxy), call_timeout: 0.8);
        $proxy->at(Proxy::DOWN, Route::Amqp->confirm(), Proxy::HOLD);

        $bunny->publishDeferred('', $queue, 'once');
        usleep(1_300_000);
        $proxy->release();

        self::assertSame(1, $bunny->flush());
        self::assertQueueHolds(['once'], $queue);
    }

    /** @dataProvider routes */
    public function testAFailureIsLoggedOnceWhileTheScriptRunsAndFlushStillReportsIt(Route $route): void
    {
        $log = Sandbox::newDirectory('log') . '/errors.log';
        $script = Php::start(<<<'PHP'
            ini_set('error_log', $log);
            ($flushing = new VorpalBunny($url))->publishDeferred('', 'unbound', 'x', ['message_id' => 'first']);
            usleep(300_000);
            (new VorpalBunny($url))->publishDeferred('', 'unbound', 'x', ['message_id' => 'second']);
            PHP . self::PAUSE . <<<'PHP'
            try { $flushing->flush(); } catch (VorpalBunny\FlushException $e) { echo count($e->failures); }
            PHP, ['url' => self::url($route), 'log' => $log]);

        Wait::until(fn () => str_contains((string) @file_get_contents($log), 'second'), 'the log');

        $script->signal(SIGUSR1);
        self::assertSame([255, 'paused 1'], [$script->wait(), $script->output()]);
        $line = fn (string $id) => "[%d-%s-%d %d:%d:%d UTC] VorpalBunny: a deferred message failed (%s'$id'): %s\n";
        self::assertStringMatchesFormat($line('first') . $line('second'), file_get_contents($log));
    }

    /** @dataProvider routes */
    public function testForksAndPutenvAmidTheSendersWorkLoseAndDoubleNothing(Route $route): void
    {
        $byName = fn (string $user) => str_replace('127.0.0.1', gethostname(), self::url($route, $user));

        Php::run(<<<'PHP'
            for ($n = 0; $n < 30; $n++) {
                // The sender of a new session looks the name up 50 ms from now, amid the calls below.
                (new VorpalBunny($urls[$n % 10], call_timeout: 20))->publishDeferred('', $queue, "parent $n");
                for ($until = microtime(true) + 0.01; microtime(true) < $until;) {
                    putenv('CHURN_' . mt_rand(1, 500) . '=' . mt_rand());
                }
                if (pcntl_fork() === 0) {
                    (new VorpalBunny($url, call_timeout: 20))->publishDeferred('', $queue, "child $n");
                    usleep(100_000);
                    exit;
                }
            }
            while (pcntl_wait($status) > 0) {
                $status === 0 || throw new Exception("A child ended with $status");
            }
            PHP, [
            'url' => $byName(self::user()),
            'urls' => array_map(fn () => $byName(self::user()), range(1, 10)),
            'queue' => $queue = $this->queue(),
        ]);

        $expected = array_merge(...array_map(fn (int $n) => ["parent $n", "child $n"], range(0, 29)));
        self::assertEqualsCanonicalizing($expected, self::observer()->bodies($queue));
    }

    public function testTheSenderLeavesEverySignalToTheScript(): void
    {
        $masks = Php::evaluate(<<<'PHP'
            (new VorpalBunny($url))->publishDeferred('', $queue, 'x');
            usleep(100_000);
            $mask = fn ($file) => preg_match('/SigBlk:\s*\w{8}(\w{8})/', file_get_contents($file), $is) ? $is[1] : '';
            return array_map($mask, glob('/proc/self/task/*/status'));
            PHP, ['url' => self::url(), 'queue' => $this->queue()]);

        // All but SIGKILL, SIGSTOP and one that the C library keeps for itself.
        self::assertEqualsCanonicalizing(['00000000', '7ffbfeff'], $masks);
    }
}
