<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Faults;

use VorpalBunny\Tests\Rig\{Php, Process, Proxy, Route};
use VorpalBunny\UnavailableException;

/** A signal in mid-call interrupts a system call, and nothing else. */
final class SignalTest extends FaultTestCase
{
    /** Without SA_RESTART, so that every wait is cut short. */
    private const HANDLER = 'pcntl_async_signals(true);
        pcntl_signal(SIGUSR1, function () use (&$signals) { $signals++; }, false);';

    /** @dataProvider routes */
    public function testAStormOfSignalsFailsAndRepeatsNothing(Route $route): void
    {
        $this->proxy = new Proxy(self::port($route));
        $this->proxy->delay(Proxy::DOWN, 0.03);

        $output = self::underSignals(self::HANDLER . <<<'PHP'
            echo 'ready ';
            $bunny = new VorpalBunny($url, call_timeout: 20);
            $bunny->publish('', $queue, 'first');
            $bunny->publish('', $queue, str_repeat('x', 10 << 20));
            $bunny->publishDeferred('', $queue, 'deferred');
            echo $bunny->flush(), ' ', $bunny->inspectQueue($queue)['messages'], $signals ? ' signalled' : '';
            PHP, ['url' => self::url($route, via: $this->proxy), 'queue' => $queue = $this->queue()]);

        self::assertSame(['ready 1 3 signalled', 1], [$output, $this->proxy->accepted()]);
        self::assertSame([5, 10 << 20, 8], array_map(strlen(...), self::observer()->bodies($queue)));
    }

    /** @dataProvider routes */
    public function testSignalsNeitherStretchNorShortenTheDeadline(Route $route): void
    {
        $this->proxy = new Proxy(self::port($route));
        $this->proxy->now(Proxy::HOLD);

        $output = self::underSignals(self::HANDLER . <<<'PHP'
            echo 'ready ';
            $start = microtime(true);
            try {
                (new VorpalBunny($url, call_timeout: 1))->publish('', 'any', 'x');
            } catch (VorpalBunny\UnavailableException) {
                echo microtime(true) - $start;
            }
            PHP, ['url' => self::url($route, via: $this->proxy)]);

        self::assertThat((float) substr($output, strlen('ready ')), self::logicalAnd(
            self::greaterThan(0.8),
            self::lessThan(1 + self::SLACK),
        ));
    }

    /** @dataProvider routes */
    public function testASignalDuringACallThatThrowsIsStillHandled(Route $route): void
    {
        $this->proxy = new Proxy(self::port($route));
        $this->proxy->now(Proxy::HOLD);

        $output = Php::run(<<<'PHP'
            pcntl_async_signals(true);
            foreach ([fn () => print 'handled ', fn () => throw new LogicException()] as $vhost => $handler) {
                pcntl_signal(SIGALRM, $handler);
                pcntl_alarm(1);
                try {
                    (new VorpalBunny($url . "?vhost=$vhost", call_timeout: 1.5))->publish('', 'any', 'x');
                } catch (Exception $thrown) {
                    echo ($thrown->getPrevious() ?? $thrown)::class, ' ';
                }
            }
            echo $thrown::class;
            PHP, ['url' => self::url($route, via: $this->proxy)]);

        $ours = UnavailableException::class;
        self::assertSame("handled $ours $ours LogicException", $output);
    }

    /** @dataProvider routes */
    public function testASignalHandlerMayPublish(Route $route): void
    {
        $output = self::underSignals(<<<'PHP'
            $bunny = new VorpalBunny($url);
            $sent = 0;
            pcntl_async_signals(true);
            pcntl_signal(SIGUSR1, function () use ($bunny, $queue, &$sent) {
                $bunny->publish('', $queue, 'from the handler');
                $sent++;
            }, false);
            echo 'ready ';
            for ($own = 0; $sent < 50; $own++) {
                $bunny->publish('', $queue, 'from the loop');
            }
            pcntl_sigprocmask(SIG_BLOCK, [SIGUSR1]);
            pcntl_signal_dispatch();
            echo $own + $sent;
            PHP, ['url' => self::url($route), 'queue' => $queue = $this->queue()]);

        self::assertSame('ready ' . self::observer()->count($queue), $output);
    }

    /** @dataProvider routes */
    public function testAProcessThatIsStoppedAndContinuedCarriesOn(Route $route): void
    {
        $output = self::underSignals(<<<'PHP'
            echo 'ready ';
            array_map(fn (int $n) => (new VorpalBunny($url))->publish('', $queue, "$n"), range(1, 500));
            PHP, ['url' => self::url($route), 'queue' => $queue = $this->queue()], [SIGSTOP, SIGCONT]);

        self::assertSame('ready ', $output);
        self::assertQueueHolds(self::numbers(500), $queue);
    }

    /** @dataProvider routes */
    public function testWritingToAResetConnectionRaisesNoSigpipe(Route $route): void
    {
        $this->proxy = new Proxy(self::port($route));
        $this->proxy->at(Proxy::UP, 'xxxxxxxx', Proxy::CUT, times: 3);

        Php::run(<<<'PHP'
            pcntl_signal(SIGPIPE, SIG_DFL);
            $bunny = new VorpalBunny($url, call_timeout: 20);
            $bunny->publish('', $queue, 'warm');
            $bunny->publish('', $queue, str_repeat('x', 10 << 20));
            PHP, ['url' => self::url($route, via: $this->proxy), 'queue' => $queue = $this->queue()]);

        self::assertSame([3, 2], [$this->proxy->triggered(), self::observer()->count($queue)]);
    }

    /** Signals a script from when it prints "ready" until it ends, and returns its output. */
    private static function underSignals(string $code, array $variables, array $signals = [SIGUSR1]): string
    {
        // PHP restores the default action and unblocks the signal as it shuts down, so none may be pending or to come.
        $script = Php::start($code . <<<'PHP'
            pcntl_sigprocmask(SIG_BLOCK, [SIGUSR1, SIGUSR2]);
            echo "\n";
            while (@pcntl_sigwaitinfo([SIGUSR2]) !== SIGUSR2);
            pcntl_signal(SIGUSR1, SIG_IGN);
            PHP, $variables);
        $script->waitForOutput('ready');
        for ($end = time() + 30; time() < $end && self::isAtWork($script);) {
            foreach ($signals as $signal) {
                $script->signal($signal);
                usleep(2000);
            }
        }
        $script->signal(SIGUSR2);
        self::assertSame([0, ''], [$script->wait(), $script->errors()], $script->output());
        return substr($script->output(), 0, -1);
    }

    private static function isAtWork(Process $script): bool
    {
        return $script->isRunning() && !str_ends_with($script->output(), "\n");
    }
}
