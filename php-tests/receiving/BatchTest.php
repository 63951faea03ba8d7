<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Receiving;

use VorpalBunny\Delivery;
use VorpalBunny\Tests\Consuming\ConsumingTestCase;
use VorpalBunny\Tests\Rig\Wait;

final class BatchTest extends ConsumingTestCase
{
    /** @var list<list<string>> */
    private array $batches = [];

    /** @dataProvider queueTypes */
    public function testFullBatchesComeInOrderAndTheRestAfterTheWait(array $type): void
    {
        $queue = $this->queueOf($bodies = self::numbers(1, 230), $type);

        $count = $this->consumeBatch($queue, fn (array $jobs) => count($jobs) < 50 && $this->vb->stop(), size: 50);

        self::assertSame([230, array_chunk($bodies, 50)], [$count, $this->batches]);
        self::assertLeft([], $queue);
    }

    public function testNoWaitStillTakesWhatIsThere(): void
    {
        $this->consumeBatch($this->queueOf($bodies = self::numbers(1, 20)), fn () => $this->vb->stop(), wait: 0);

        self::assertSame([$bodies], $this->batches);
    }

    public function testAMessageThatComesWithinTheWaitJoinsTheBatch(): void
    {
        $worker = self::worker($queue = $this->queueOf(['first']), <<<'PHP'
            $vb->consumeBatch($queue, fn ($jobs) => print implode(' ', array_column($jobs, 'body')), 2, 10, limit: 2);
            PHP);
        Wait::until(fn () => self::observer()->count($queue) === 0, 'the first to be taken');
        self::observer()->publish($queue, ['second']);

        self::assertEndsCleanly($worker, 5);
        self::assertSame('first second', $worker->output());
    }

    public function testTheLimitCountsMessagesAndTheRestStay(): void
    {
        self::assertSame(25, $this->consumeBatch($queue = $this->queueOf(self::numbers(1, 60)), size: 10, limit: 25));

        self::assertSame([10, 10, 5], array_map(count(...), $this->batches));
        self::assertLeft(self::numbers(26, 60), $queue);
    }

    public function testThrowingRetriesWhatIsUnsettledEachAlone(): void
    {
        $this->consumeBatch($queue = $this->queueOf(['done', 'a', 'b']), function (array $jobs): void {
            count($jobs) > 1 && $jobs[0]->ack();
            $jobs[0]->body === 'a' || throw new \RuntimeException();
        }, size: 3, limit: 5);

        self::assertSame([['done', 'a', 'b'], ['a'], ['b']], $this->batches);
        self::assertCount(3, $this->reported);
        self::assertDead(['b'], $queue);
        self::assertLeft([], $queue);
    }

    public function testOneBadMessageTakesNoOtherWithIt(): void
    {
        $decode = fn (array $jobs) => array_map(fn (Delivery $job) => $job->json(), $jobs);

        self::assertSame(3, $this->consumeBatch($queue = $this->queueOf(['1', 'bad', '3']), $decode, limit: 3));

        self::assertSame([['1', 'bad', '3'], ['1'], ['bad'], ['3']], $this->batches);
        self::assertCount(1, $this->reported);
        self::assertDead(['bad'], $queue);
        self::assertLeft([], $queue);
    }

    public function testAfterACrashItsMessagesAreHandledAlone(): void
    {
        self::wear($queue = $this->queueOf(self::numbers(1, 6), self::QUORUM + ['x-delivery-limit' => 20]), 1, 3);

        $this->consumeBatch($queue, limit: 6);

        self::assertSame([1, 1, 1, 3], array_map(count(...), $this->batches));
    }

    public function testAnErrorIsRetriedAndThenThrown(): void
    {
        $run = fn () => $this->consumeBatch($this->queueOf(['a', 'b']), self::throwing(new \TypeError()), retry: []);

        self::assertThrows(\TypeError::class, $run);
        self::assertCount(2, $this->reported);
    }

    public function testASignalEndsTheGatheringAndFinishesTheBatch(): void
    {
        $worker = self::worker($queue = $this->queueOf(['a', 'b']), <<<'PHP'
            $vb->consumeBatch($queue, fn ($jobs) => print count($jobs), wait: 60);
            PHP);
        Wait::until(fn () => self::observer()->count($queue) === 0, 'both to be taken');
        usleep(300_000);
        $worker->signal(SIGTERM);

        self::assertEndsCleanly($worker, 5);
        self::assertSame('2', $worker->output());
        self::assertLeft([], $queue);
    }

    public function testABadSizeOrWaitIsNamed(): void
    {
        foreach ([['size' => 0], ['size' => 65_536], ['wait' => -1], ['wait' => INF], ['wait' => NAN]] as $option) {
            $run = fn () => $this->consumeBatch('any', ...$option);
            self::assertThrows(\InvalidArgumentException::class, $run, '$' . key($option));
        }
    }

    public function testTwoWorkersKeepTheOrderOfASingleActiveConsumer(): void
    {
        [$queue, $done] = [$this->queueOf([], ['x-single-active-consumer' => true]), $this->queue()];
        $workers = array_map(fn () => self::worker($queue, <<<'PHP'
            $vb->consumeBatch($queue, function (array $jobs) use ($vb, $done): void {
                usleep(100_000);
                array_map(fn ($job) => $vb->publish('', $done, $job->body), $jobs);
            }, size: 10);
            PHP, ['done' => $done]), [1, 2]);
        self::waitForConsumers($queue, count($workers));

        self::observer()->publish($queue, $bodies = self::numbers(1, 40));

        self::observer()->waitForCount($done, 40);
        self::assertSame($bodies, self::observer()->bodies($done));
        self::assertSame('', $workers[0]->errors() . $workers[1]->errors());
    }

    private function consumeBatch(string $queue, ?callable $handler = null, mixed ...$options): int
    {
        return $this->vb->consumeBatch($queue, function (array $jobs) use ($handler): void {
            $this->batches[] = array_column($jobs, 'body');
            $handler && $handler($jobs);
        }, ...$options + $this->defaultOptions());
    }
}
