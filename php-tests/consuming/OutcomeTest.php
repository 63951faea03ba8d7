<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Consuming;

use VorpalBunny\Delivery;
use VorpalBunny\Dispatcher;
use VorpalBunny\FlushException;
use VorpalBunny\Tests\Rig\Proxy;
use VorpalBunny\Tests\Rig\Wait;

/** Where a message goes for each thing that its handler can do. */
final class OutcomeTest extends ConsumingTestCase
{
    public static function exceptions(): array
    {
        return [
            'LogicException' => [new \LogicException(), [1]],
            'a subclass of it' => [new \InvalidArgumentException(), [1]],
            'RuntimeException' => [new \RuntimeException(), [1, 2, 3]],
            'any other Exception' => [new \JsonException(), [1, 2, 3]],
        ];
    }

    /** @dataProvider exceptions */
    public function testOnlyABugSkipsTheRetries(\Exception $error, array $attempts): void
    {
        $queue = $this->queueOf(['job']);

        $count = $this->consume($queue, self::throwing($error), retry: [0.1, 0.1], limit: count($attempts));

        self::assertSame([count($attempts), $attempts], [$count, $this->handled('attempt')]);
        self::assertSame(array_fill(0, $count, $error), $this->reported);
        self::assertDead(['job'], $queue);
        self::assertLeft([], $queue);
    }

    public function testAnErrorIsRetriedAndLeavesConsumeEachTime(): void
    {
        $queue = $this->queueOf(['job']);
        $error = new \TypeError();
        $run = fn () => $this->consume($queue, self::throwing($error));

        self::assertSame($error, self::assertThrows(\TypeError::class, $run));
        self::assertSame($error, self::assertThrows(\TypeError::class, $run));
        self::assertSame([1, 2], $this->handled('attempt'));
        self::assertDead(['job'], $queue);
        self::assertLeft([], $queue);
    }

    public function testAGeneratorIsAnErrorSinceNoneOfItRuns(): void
    {
        $queue = $this->queueOf(['for consume', 'for listen']);
        $generator = fn () => yield;
        $options = ['retry' => [], 'limit' => 1] + $this->defaultOptions();
        $events = (new Dispatcher($this->vb, ''))->on('#', $generator);

        self::assertThrows(\Error::class, fn () => $this->vb->consume($queue, $generator, ...$options), 'generator');
        self::assertThrows(\Error::class, fn () => $events->listen($queue, ...$options), 'generator');
        self::assertDead(['for consume', 'for listen'], $queue);
    }

    public function testAPromiseIsAnErrorSinceItsWorkIsNotDone(): void
    {
        $promise = new class {
            public function then(): void
            {
            }
        };
        $options = ['retry' => []] + $this->defaultOptions();
        $run = fn (string $queue) => $this->vb->consume($queue, fn () => $promise, ...$options);

        self::assertThrows(\Error::class, fn () => $run($this->queueOf(['job'])), 'promise');
        self::assertCount(1, $this->reported);
    }

    public function testAStreamIsRefusedAndLeftAsItWas(): void
    {
        $stream = $this->queueOf(['old'], ['x-queue-type' => 'stream']);
        $listen = (new Dispatcher($this->vb, ''))->listen(...);

        self::assertThrows(\InvalidArgumentException::class, fn () => $this->consume($stream), 'stream', 'subscribe()');
        self::assertThrows(\InvalidArgumentException::class, fn () => $listen($stream), 'stream', 'subscribe()');
        self::assertSame([], $this->handled);
    }

    public static function settlements(): array
    {
        return [
            'ack' => [fn (Delivery $job) => $job->ack(), 'acked', [], []],
            'requeue' => [fn (Delivery $job) => $job->reject(true), 'requeued', ['job'], []],
            'reject' => [fn (Delivery $job) => $job->reject(false), 'rejected', [], ['job']],
        ];
    }

    /** @dataProvider settlements */
    public function testTheHandlersSettlementStands(callable $settle, string $name, array $left, array $dead): void
    {
        $error = new \LogicException();
        foreach ([$settle, fn (Delivery $job) => [$settle($job), throw $error]] as $handler) {
            $this->consume($queue = $this->queueOf(['job']), $handler, limit: 1);

            self::assertSame($name, end($this->handled)->settlement());
            self::assertLeft($left, $queue);
            self::assertDead($dead, $queue);
        }
        self::assertSame([$error], $this->reported);
    }

    public function testAFailedFlushIsTheHandlersException(): void
    {
        [$queue, $results] = [$this->queueOf(['job']), $this->queue()];

        $this->consume($queue, function (Delivery $job) use ($results): void {
            $this->vb->publishDeferred($job->attempt === 1 ? 'nowhere' : '', $results, "attempt $job->attempt");
        }, limit: 2);

        self::assertSame([FlushException::class], array_map(get_class(...), $this->reported));
        self::assertQueueHolds(['attempt 2'], $results);
        self::assertDead([], $queue);
    }

    public function testWhatAFailingHandlerDeferredIsNotChargedToTheNext(): void
    {
        $worker = self::worker($queue = $this->queueOf(['bad', 'good']), <<<'PHP'
            $vb->consume($queue, function ($job) use ($vb) {
                $job->body === 'bad' && [$vb->publishDeferred('nowhere', '', 'lost'), throw new LogicException()];
            }, retry: [], limit: 2);
            PHP);
        $worker->wait();

        self::assertStringContainsString('nowhere', $worker->errors());
        self::assertDead(['bad'], $queue);
        self::assertLeft([], $queue);
    }

    public function testAFailureIsChargedToTheFiberThatDeferredTheMessage(): void
    {
        $start = $this->suspendAfter(...);
        $fibers = [
            $start($innocent = $this->queueOf(['innocent']), fn () => null),
            $start($guilty = $this->queueOf(['guilty']), fn () => $this->vb->publishDeferred('nowhere', '', 'lost')),
        ];
        array_map(fn (\Fiber $fiber) => $fiber->resume(), $fibers);

        self::assertDead(['guilty'], $guilty);
        self::assertDead([], $innocent);
    }

    public static function childFibers(): array
    {
        return ['run by its handler' => [false, []], 'resumed by an event loop' => [true, ['innocent']]];
    }

    /**
     * Where nothing shows whose Fiber it is, every handler that was running fails, and none is acked wrongly.
     *
     * @dataProvider childFibers
     */
    public function testAMessageFromAChildFiberFailsItsOwnHandler(bool $isResumedLater, array $alsoDead): void
    {
        $child = new \Fiber(fn () => [$isResumedLater && \Fiber::suspend(), $this->vb->publishDeferred('no', '', '')]);
        $start = $this->suspendAfter(...);
        $fibers = [
            $start($innocent = $this->queueOf(['innocent']), fn () => null),
            $start($guilty = $this->queueOf(['guilty']), $child->start(...)),
        ];
        $isResumedLater && $child->resume();
        array_map(fn (\Fiber $fiber) => $fiber->resume(), $fibers);

        self::assertDead(['guilty'], $guilty);
        self::assertDead($alsoDead, $innocent);
    }

    public function testWhatWasDeferredBeforeConsumeIsStillCountedByFlush(): void
    {
        [$earlier, $results] = [new \VorpalBunny(self::url()), $this->queue()];
        $earlier->publishDeferred('', $results, 'a');
        $earlier->publishDeferred('', $results, 'b');

        $this->consume($this->queueOf(['job']), fn () => $this->vb->publishDeferred('', $results, 'c'), limit: 1);

        self::assertSame(2, $earlier->flush());
        self::assertQueueHolds(['a', 'b', 'c'], $results);
    }

    public function testFlushDoesNotCountWhatFailedInEarlierHandlers(): void
    {
        $results = $this->queue();
        foreach ([[], ['before']] as $earlier) {
            array_map(fn (string $body) => $this->vb->publishDeferred('', $results, $body), $earlier);
            $this->consume($this->queueOf(['bad', 'bad', 'bad', 'good']), function ($job) use ($results, &$counts) {
                $this->vb->publishDeferred('', $job->body === 'good' ? $results : 'unbound', 'x');
                $job->body === 'good' && $counts[] = $this->vb->flush();
            }, retry: [], limit: 4);
        }

        self::assertSame([1, 2], $counts);
        self::assertSame([0, 0, 0, 1, 2, 3], array_map(fn ($error) => $error->failures[0]['index'], $this->reported));
    }

    public static function publishers(): array
    {
        return ['the consuming object' => ['$vb'], 'another object' => ['$other']];
    }

    /** @dataProvider publishers */
    public function testTheAckWaitsForWhatTheHandlerDeferred(string $publisher): void
    {
        $proxy = new Proxy(self::broker()->port);
        $proxy->at(Proxy::UP, 'the result', Proxy::HOLD);
        $worker = self::worker($queue = $this->queueOf(['job']), <<<PHP
            \$other = new VorpalBunny(\$url);
            \$vb->consume(\$queue, fn () => {$publisher}->publishDeferred('', \$results, 'the result'));
            PHP, ['url' => self::url(via: $proxy), 'results' => $this->queue()]);
        Wait::until($proxy->triggered(...), 'the publish');
        usleep(300_000);
        $worker->signal(SIGKILL);
        $worker->wait();
        unset($proxy);

        self::assertLeft(['job'], $queue);
    }

    /** Starts a worker in a Fiber, whose handler does $work and then suspends it. */
    private function suspendAfter(string $queue, callable $work): \Fiber
    {
        $handler = fn () => [$work(), \Fiber::suspend()];
        $fiber = new \Fiber(fn () => $this->consume($queue, $handler, retry: [], limit: 1));
        $fiber->start();
        return $fiber;
    }
}
