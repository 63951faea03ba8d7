<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Consuming;

use PhpAmqpLib\Message\AMQPMessage;
use PhpAmqpLib\Wire\AMQPTable;
use VorpalBunny\Delivery;
use VorpalBunny\Tests\Rig\Memory;
use VorpalBunny\Tests\Rig\Proxy;

/** The prefetch keeps to its bounds when the jobs change, and changing it costs no job a second run. */
final class PrefetchBoundsTest extends ConsumingTestCase
{
    /** @dataProvider ways */
    public function testLargeJobsAfterTinyOnesAreNotHoarded(string $way): void
    {
        $queue = $this->queueOf(self::numbers(1, 3000));
        self::observer()->publish($queue, array_fill(0, 150, str_repeat('x', 1 << 20)));
        $worker = self::worker($queue, '$seconds = 60; $large = 0; $work = function ($job) use (&$large) {
            strlen($job->body) < 10 || [++$large === 1 && usleep(1_500_000), print "$large\n"];
        };' . self::WAYS[$way]);

        $worker->waitForOutput("\n150\n", 60);

        self::assertLessThan(80 << 20, Memory::of($worker->pid, 'VmHWM'));
        self::assertSame(self::numbers(1, 150), self::lines($worker));
    }

    /** @dataProvider queueTypes */
    public function testJobsThatTurnSlowGoBackForAnotherWorker(array $type): void
    {
        $queue = $this->queueOf([...self::numbers(1, 1500), ...array_fill(0, 60, 'slow')], $type);
        $worker = self::worker($queue, '$vb->consume($queue, fn ($job) => $job->body === "slow" && sleep(print 1));');
        $worker->waitForOutput('1', 30);

        self::observer()->waitForCount($queue, 50, 8);

        self::assertTrue($worker->isRunning());
    }

    public function testAnUrgentMessageWaitsBehindATenthOfASecondOfWork(): void
    {
        $queue = $this->queueOf(self::numbers(1, 600), ['x-max-priority' => 5]);

        $this->consume($queue, function (Delivery $job) use ($queue): void {
            usleep(4000);
            $job->body === '300' && self::observer()->publish($queue, [new AMQPMessage('urgent', ['priority' => 5])]);
            $job->body === 'urgent' && $this->vb->stop();
        });

        self::assertLessThan(300 + 45, count($this->handled));
    }

    public function testAChangeOfPrefetchThatFailsRerunsNoFinishedJob(): void
    {
        $proxy = new Proxy(self::broker()->port);
        $this->vb = new \VorpalBunny(self::url(via: $proxy));
        $queue = $this->queueOf($bodies = self::numbers(1, 30));

        self::logOf(fn () => $this->consume($queue, function (Delivery $job) use ($proxy): void {
            $job->body === '1' && $proxy->at(Proxy::UP, Proxy::method(60, 20), Proxy::CUT);
        }, limit: 30));

        self::assertSame([1, $bodies], [$proxy->triggered(), $this->handled('body')]);
    }

    /** @dataProvider queueTypes */
    public function testAForwardedStreamOffsetChangesNothing(array $type): void
    {
        $headers = ['application_headers' => new AMQPTable(['x-stream-offset' => 7])];
        $bodies = self::numbers(1, 200);
        $queue = $this->queueOf(array_map(fn (string $body) => new AMQPMessage($body, $headers), $bodies), $type);

        self::assertSame('', self::logOf(fn () => $this->consume($queue, limit: 200)));
        self::assertSame($bodies, $this->handled('body'));
    }
}
