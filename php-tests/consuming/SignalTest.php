<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Consuming;

use VorpalBunny\Tests\Rig\Process;
use VorpalBunny\Tests\Rig\Proxy;
use VorpalBunny\Tests\Rig\Wait;

final class SignalTest extends ConsumingTestCase
{
    public static function stopSignals(): array
    {
        return ['SIGTERM' => [SIGTERM], 'SIGINT' => [SIGINT], 'SIGQUIT' => [SIGQUIT]];
    }

    public static function dispatchModes(): array
    {
        return ['asynchronous' => [true], 'on request' => [false]];
    }

    /** @dataProvider stopSignals */
    public function testEndsAnIdleWorkerWithinASecond(int $signal): void
    {
        $worker = $this->idleWorker('echo $vb->consume($queue, fn () => null), " handled";');
        $worker->signal($signal);

        self::assertEndsCleanly($worker, 1);
        self::assertSame('0 handled', $worker->output());
    }

    /** @dataProvider stopSignals */
    public function testEndsABusyWorkerAfterItsAck(int $signal): void
    {
        $worker = self::worker($queue = $this->queueOf(['a', 'b']), <<<'PHP'
            $vb->consume($queue, function ($job) use ($signal) {
                posix_kill(getmypid(), $signal);
                usleep(200_000);
                echo "finished $job->body";
            });
            PHP, compact('signal'));

        self::assertEndsCleanly($worker);
        self::assertSame('finished a', $worker->output());
        self::assertLeft(['b'], $queue);
    }

    /** @dataProvider stopSignals */
    public function testAHandlersWaitsRunToTheirEnd(int $signal): void
    {
        foreach (['sleep(1)', 'usleep(1_000_000)', 'stream_select($read, $none, $none, 1)'] as $wait) {
            $workers[] = $worker = self::worker($this->queueOf(['a']), <<<PHP
                \$vb->consume(\$queue, function () {
                    [\$read, \$start] = [stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0), microtime(true)];
                    echo 'waiting ';
                    echo (int) $wait, microtime(true) - \$start >= 1 ? ' whole' : ' cut';
                });
                PHP);
            $worker->waitForOutput('waiting');
            usleep(50_000);
            $worker->signal($signal);
        }

        array_map(self::assertEndsCleanly(...), $workers);
        self::assertSame(array_fill(0, 3, 'waiting 0 whole'), array_map(fn ($worker) => $worker->output(), $workers));
    }

    public function testAProcessThatAHandlerStartsTakesSignals(): void
    {
        $worker = self::worker($this->queueOf(['a']), <<<'PHP'
            $vb->consume($queue, fn () => [usleep(1), passthru('exec grep SigBlk /proc/self/status')], limit: 1);
            PHP);

        self::assertEndsCleanly($worker);
        self::assertMatchesRegularExpression('/^SigBlk:\s+0+$/', $worker->output());
    }

    public function testTheFirstOfTwoFibersToReturnLeavesTheOthersPoliteStop(): void
    {
        $worker = self::worker($this->queueOf(['a']), <<<'PHP'
            $first = new Fiber(fn () => $vb->consume($queue, fn () => Fiber::suspend(), limit: 1));
            $first->start();
            echo $vb->consume($other, fn () => [$first->resume(), posix_kill(getmypid(), SIGTERM)]);
            PHP, ['other' => $this->queueOf(['b'])]);

        self::assertEndsCleanly($worker);
        self::assertSame('1', $worker->output());
    }

    public static function outages(): array
    {
        return [
            'gone' => [fn (?Proxy &$proxy) => $proxy = null],
            'silent' => [fn (Proxy $proxy) => $proxy->now(Proxy::HOLD)],
            'silent on reconnecting' => [fn (Proxy $proxy) => [$proxy->now(Proxy::HOLD), $proxy->now(Proxy::RESET)]],
        ];
    }

    /** @dataProvider outages */
    public function testEndsAWorkerWhoseBrokerIs(callable $outage): void
    {
        $proxy = new Proxy(self::broker()->port);
        $worker = $this->idleWorker('$vb->consume($queue, fn () => null);', ['url' => self::url(via: $proxy)]);
        $outage($proxy);
        usleep(500_000);
        $worker->signal(SIGTERM);

        self::assertSame(0, $worker->wait(1.5), $worker->describe());
    }

    public function testSigtermKillsAgainOnceConsumeIsOver(): void
    {
        foreach (['fn () => null', 'fn () => throw new Error()'] as $handler) {
            $worker = self::worker($this->queueOf(['a']), <<<PHP
                try {
                    \$vb->consume(\$queue, $handler, limit: 1);
                } catch (Error) {
                }
                posix_kill(getmypid(), SIGTERM);
                sleep(5);
                PHP);

            self::assertSame(128 + SIGTERM, $worker->wait());
        }
    }

    /** @dataProvider dispatchModes */
    public function testTheScriptsOwnHandlerRunsInsteadAndMayStop(bool $async): void
    {
        $worker = $this->idleWorker(<<<'PHP'
            pcntl_async_signals($async);
            pcntl_signal(SIGTERM, fn () => print 'noted ');
            pcntl_signal(SIGUSR1, fn () => $vb->stop());
            $vb->consume($queue, fn ($job) => print $job->body);
            PHP, compact('async'), $queue);

        $worker->signal(SIGTERM);
        $worker->waitForOutput('noted', 1);
        self::observer()->publish($queue, ['still working']);
        $worker->waitForOutput('still working');
        $worker->signal(SIGUSR1);
        self::assertEndsCleanly($worker, 1);
    }

    /** @dataProvider dispatchModes */
    public function testASignalHandlersStopEndsAnOuterRunToo(bool $async): void
    {
        $worker = self::worker($this->queueOf(['a', 'b']), <<<'PHP'
            pcntl_async_signals($async);
            pcntl_signal(SIGTERM, fn () => $vb->stop());
            echo $vb->consume($queue, fn () => $vb->consume($replies, fn () => null));
            PHP, ['async' => $async, 'replies' => $replies = $this->queue()]);
        self::waitForConsumers($replies, 1);
        $worker->signal(SIGTERM);

        self::assertEndsCleanly($worker, 2);
        self::assertSame('1', $worker->output());
    }

    public function testAStopThatComesWhileListenIsDeclaringIsNotForgotten(): void
    {
        $proxy = new Proxy(self::broker()->port);
        $proxy->at(Proxy::DOWN, Proxy::method(50, 11), Proxy::HOLD);
        $worker = self::worker($this->workQueueName(), <<<'PHP'
            pcntl_async_signals(true);
            pcntl_signal(SIGTERM, fn () => $vb->stop());
            (new VorpalBunny\Dispatcher($vb, ''))->on('#', 'is_object')->listen($queue);
            PHP, ['url' => self::url(via: $proxy)]);
        Wait::until($proxy->triggered(...), 'the declaration');
        $worker->signal(SIGTERM);
        $proxy->release();

        self::assertEndsCleanly($worker, 5);
    }

    /** @dataProvider stopSignals */
    public function testAChildForkedInAHandlerCanBeEnded(int $signal): void
    {
        $worker = self::worker($this->queueOf(['a']), <<<'PHP'
            $vb->consume($queue, function () use ($signal) {
                $child = pcntl_fork() ?: exit(sleep(5));
                posix_kill($child, $signal);
                pcntl_wait($status);
                echo pcntl_wtermsig($status);
            }, limit: 1);
            PHP, compact('signal'));

        self::assertEndsCleanly($worker);
        self::assertSame("$signal", $worker->output());
    }

    public function testAHandlerThatIsSetDuringConsumeOutlastsIt(): void
    {
        $worker = self::worker($this->queueOf(['a']), <<<'PHP'
            $vb->consume($queue, fn () => pcntl_signal(SIGTERM, fn () => print 'mine'), limit: 1);
            posix_kill(getmypid(), SIGTERM);
            pcntl_signal_dispatch();
            PHP);

        self::assertEndsCleanly($worker);
        self::assertSame('mine', $worker->output());
    }

    /** @dataProvider dispatchModes */
    public function testHandlersRunWhileNextWaitsAndMayClose(bool $async): void
    {
        $worker = $this->idleWorker(<<<'PHP'
            pcntl_async_signals($async);
            pcntl_signal(SIGUSR1, fn () => print 'noted ');
            pcntl_signal(SIGTERM, function () use (&$subscription) { print 'closing '; $subscription->close(); });
            $subscription = $vb->subscribe($queue);
            echo 'waiting ';
            echo json_encode($subscription->next());
            PHP, compact('async'));
        $worker->waitForOutput('waiting');

        $worker->signal(SIGUSR1);
        $worker->waitForOutput('noted', 1);
        $worker->signal(SIGTERM);
        self::assertEndsCleanly($worker, 1);
        self::assertSame('waiting noted closing null', $worker->output());
    }

    public static function waits(): array
    {
        return ['next' => ['$vb->subscribe($queue)->next()'], 'consume' => ['$vb->consume($queue, "is_object")']];
    }

    /** @dataProvider waits */
    public function testAHandlerMayThrowOrExitOutOfTheWait(string $wait): void
    {
        $worker = $this->idleWorker(<<<PHP
            pcntl_async_signals(true);
            pcntl_signal(SIGUSR1, fn () => throw new OverflowException('thrown'));
            pcntl_signal(SIGUSR2, fn () => exit(7));
            try {
                $wait;
            } catch (OverflowException \$thrown) {
                echo \$thrown->getMessage();
            }
            $wait;
            PHP);

        $worker->signal(SIGUSR1);
        $worker->waitForOutput('thrown', 2);
        usleep(200_000);
        $worker->signal(SIGUSR2);
        self::assertSame(7, $worker->wait(2));
    }

    public function testTheHeartbeatThreadTakesNoSignalsAndEndsWithItsSubscription(): void
    {
        $others = fn () => array_diff(glob('/proc/self/task/*'), ['/proc/self/task/' . getmypid()]);
        $before = $others();
        $subscription = $this->vb->subscribe();
        $new = fn () => array_diff($others(), $before);

        self::assertNotEmpty($new());
        foreach ($new() as $thread) {
            preg_match('/SigBlk:\s+\w{8}(\w{8})/', file_get_contents("$thread/status"), $mask);
            foreach ([SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGALRM, SIGTERM, SIGCHLD, SIGPROF] as $signal) {
                self::assertSame(1, hexdec($mask[1]) >> ($signal - 1) & 1, "Signal $signal");
            }
        }
        $subscription->close();
        Wait::until(fn () => !$new(), 'the thread to end');
    }

    private function idleWorker(string $code, array $variables = [], ?string &$queue = null): Process
    {
        $worker = self::worker($queue = $this->queue(), $code, $variables);
        self::waitForConsumers($queue, 1);
        return $worker;
    }
}
