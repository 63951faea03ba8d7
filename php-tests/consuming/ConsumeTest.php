<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Consuming;

use VorpalBunny\Delivery;
use VorpalBunny\Tests\Rig\Wait;

/** The loop itself: when it ends, and what it calls. */
final class ConsumeTest extends ConsumingTestCase
{
    /** @dataProvider queueTypes */
    public function testAcksWhatTheHandlerReturnsFromUpToTheLimit(array $type): void
    {
        $queue = $this->queueOf(self::numbers(1, 50), $type);

        self::assertSame(40, self::assertTakes(0, 5, fn () => $this->consume($queue, limit: 40)));
        self::assertSame(self::numbers(1, 40), $this->handled('body'));
        self::assertSame('acked', $this->handled[39]->settlement());
        self::assertLeft(self::numbers(41, 50), $queue);
    }

    public function testWhatTheHandlerReturnsMeansNothing(): void
    {
        $queue = $this->queueOf(['one']);

        self::assertSame(1, $this->vb->consume($queue, fn () => false, limit: 1));
        self::assertLeft([], $queue);
        self::assertDead([], $queue);
    }

    public function testSecondsEndAnIdleRunAndABusyOne(): void
    {
        self::assertSame(0, self::assertTakes(0.4, 1.2, fn () => $this->consume($this->queue(), seconds: 0.4)));

        $queue = $this->queueOf(self::numbers(1, 100));
        $count = self::assertTakes(0.4, 1.5, fn () => $this->consume($queue, fn () => usleep(50_000), seconds: 0.4));
        self::assertLeft(self::numbers($count + 1, 100), $queue);
    }

    public function testStopEndsTheRunAfterTheMessageInHandAndNotTheNextRun(): void
    {
        $queue = $this->queueOf(self::numbers(1, 9));

        self::assertSame(3, $this->consume($queue, fn (Delivery $job) => $job->body === '3' && $this->vb->stop()));
        $this->vb->stop();
        self::assertSame(2, $this->consume($queue, limit: 2));
        self::assertLeft(self::numbers(6, 9), $queue);
    }

    public function testOnTickRunsAfterEachMessageAndEachIdleSecond(): void
    {
        $ticks = [];
        $tick = function () use (&$ticks): void {
            $ticks[] = count($this->handled);
            count($ticks) === 5 && $this->vb->stop();
        };
        $queue = $this->queueOf(['a', 'b', 'c']);

        self::assertTakes(1.5, 4, fn () => $this->consume($queue, on_tick: $tick));
        self::assertSame([1, 2, 3, 3, 3], $ticks);
    }

    public function testAnExceptionFromOnTickLeavesAfterTheAck(): void
    {
        $queue = $this->queueOf(['a', 'b']);
        $tick = self::throwing(new \OverflowException('memory is low'));

        self::assertThrows(\OverflowException::class, fn () => $this->consume($queue, on_tick: $tick), 'memory is low');
        self::assertLeft(['b'], $queue);
    }

    public function testAnExceptionFromOnErrorLeavesAndLosesNothing(): void
    {
        $queue = $this->queueOf(['a']);
        [$handler, $report] = [self::throwing(new \LogicException()), self::throwing(new \OverflowException())];

        self::assertThrows(\OverflowException::class, fn () => $this->consume($queue, $handler, on_error: $report));
        self::assertDead(['a'], $queue);
        self::assertLeft([], $queue);
    }

    public function testOnErrorIsGivenTheExceptionAndItsDelivery(): void
    {
        $error = new \LogicException();
        $report = function (mixed ...$arguments) use (&$given): void {
            $given = $arguments;
        };
        $this->consume($this->queueOf(['a']), self::throwing($error), limit: 1, on_error: $report);

        self::assertSame([$error, $this->handled[0]], $given);
    }

    public function testErrorsGoToTheErrorLogByDefault(): void
    {
        $worker = self::worker($queue = $this->queueOf(['a']), <<<'PHP'
            $vb->consume($queue, fn () => throw new DomainException('no such tove'), limit: 1);
            PHP);

        self::assertSame(0, $worker->wait());
        foreach (['DomainException', 'no such tove', $queue] as $fact) {
            self::assertStringContainsString($fact, $worker->errors());
        }
    }

    public function testAFailureOfWhatAHookDeferredFailsTheScript(): void
    {
        foreach (['on_tick', 'on_error'] as $hook) {
            $worker = self::worker($this->queueOf(['a']), <<<'PHP'
                $hooks = [$hook => fn () => $vb->publishDeferred('nowhere', '', 'lost')];
                $vb->consume($queue, fn () => throw new LogicException(), ...$hooks, limit: 1);
                PHP, compact('hook'));

            self::assertSame(255, $worker->wait(), $hook);
            self::assertStringContainsString('nowhere', $worker->errors());
        }
    }

    public function testAnyCallableHandles(): void
    {
        $queue = $this->queueOf(['method', 'magic', 'function']);
        $stack = new \SplStack();
        $magic = new class ($stack) {
            public function __construct(private \SplStack $stack)
            {
            }

            public function __call(string $name, array $arguments): void
            {
                $this->stack->push($arguments[0]);
            }
        };
        foreach ([[$stack, 'push'], [$magic, 'anything'], 'is_object'] as $handler) {
            $this->vb->consume($queue, $handler, limit: 1, seconds: self::PATIENCE);
        }

        self::assertSame(['magic', 'method'], [$stack->pop()->body, $stack->pop()->body]);
        self::assertLeft([], $queue);
    }

    public function testAHandlerMayConsumeAnotherQueue(): void
    {
        [$outer, $inner] = [$this->queueOf(['a', 'b']), $this->queueOf(['1', '2'])];

        self::assertSame(2, $this->consume($outer, fn () => $this->consume($inner, limit: 1), limit: 2));
        self::assertSame(['a', '1', 'b', '2'], $this->handled('body'));
    }

    public function testAHandlersStopEndsItsOwnRunAlone(): void
    {
        [$outer, $inner] = [$this->queueOf(['a', 'b', 'c']), $this->queueOf(['1', '2', '3'])];

        $this->consume($outer, function (Delivery $job) use ($inner): void {
            $job->body === 'b' && $this->vb->stop();
            $this->consume($inner, fn () => $this->vb->stop());
        });

        self::assertSame(['a', '1', 'b', '2'], $this->handled('body'));
    }

    public function testAnAckIsWrittenBeforeTheNextHandlerStarts(): void
    {
        // SIGSTOP freezes every thread, so an ack that is still buffered stays unsent.
        $worker = self::worker($queue = $this->queueOf(self::numbers(1, 9)), <<<'PHP'
            $vb->consume($queue, fn ($job) => $job->body === '5' && posix_kill(getmypid(), SIGSTOP), prefetch: 9);
            PHP);
        Wait::until(
            fn () => str_contains(file_get_contents("/proc/$worker->pid/status"), '(stopped)'),
            'the fifth handler',
        );
        usleep(200_000);
        $worker->signal(SIGKILL);

        self::assertLeft(self::numbers(5, 9), $queue);
    }
}
