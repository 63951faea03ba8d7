<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Consuming;

use PhpAmqpLib\Channel\AMQPChannel;
use PhpAmqpLib\Message\AMQPMessage;
use VorpalBunny\Delivery;
use VorpalBunny\Tests\Rig\Wait;

final class PrefetchTest extends ConsumingTestCase
{
    public function testStartsAtOneAndWidensForAFastHandler(): void
    {
        $held = $this->heldAt([1, 1000], $this->queueOf(self::numbers(1, 3000)), 3000);

        self::assertSame(1, $held[1]);
        self::assertGreaterThan(20, $held[1000]);
    }

    /** @dataProvider queueTypes */
    public function testChangingItKeepsTheOrderAndRedeliversNothing(array $type): void
    {
        $queue = $this->queueOf($bodies = self::numbers(1, 3000), $type);
        $slowPatch = fn (Delivery $job) => $job->body > 1500 && $job->body < 1530 && usleep(30_000);

        $this->consume($queue, $slowPatch, limit: 3000);

        self::assertSame(implode(' ', $bodies), implode(' ', $this->handled('body')));
        self::assertNotContains(true, $this->handled('redelivered'));
    }

    /** @dataProvider queueTypes */
    public function testASingleActiveConsumerStaysActive(array $type): void
    {
        $queue = $this->queueOf($bodies = self::numbers(1, 200), $type + ['x-single-active-consumer' => true]);

        $this->consume($queue, function (Delivery $job) use ($queue, &$standby): void {
            $standby ??= $this->vb->subscribe($queue);
            $job->body === '200' && $this->vb->stop();
        });

        self::assertSame($bodies, $this->handled('body'));
        self::assertNull($standby->next(0.1));
    }

    public function testAnAutoDeleteQueueOutlastsTheChanges(): void
    {
        $this->vb->declareQueue($queue = $this->queueName(), auto_delete: true);
        self::observer()->publish($queue, self::numbers(1, 200));

        self::assertSame(200, $this->consume($queue, limit: 200));
    }

    public function testAGivenPrefetchIsACeiling(): void
    {
        $held = $this->heldAt([1, 2, 100], $this->queueOf(self::numbers(1, 200)), 200, 7);

        self::assertSame(1, $held[1]);
        self::assertLessThanOrEqual(7, max($held));
    }

    /** @dataProvider queueTypes */
    public function testASingleActiveConsumerGetsThePrefetchThatItWasGiven(array $type): void
    {
        $queue = $this->queueOf(self::numbers(1, 100), $type + ['x-single-active-consumer' => true]);

        self::assertSame([50 => 7], $this->heldAt([50], $queue, 100, 7));
    }

    public function testRedeliveriesDoNotWidenIt(): void
    {
        $queue = $this->queueOf(self::numbers(1, 30));
        self::observer()->onChannel(function (AMQPChannel $channel) use ($queue): void {
            array_map(fn () => $channel->basic_get($queue), range(1, 30));
        });
        self::observer()->waitForCount($queue, 30);

        self::assertSame([20 => 1], $this->heldAt([20], $queue, 30));
    }

    public function testHoldsOneSlowJob(): void
    {
        $held = $this->heldAt([8], $this->queueOf(self::numbers(1, 100)), 100, work: 200_000);

        self::assertSame(1, $held[8]);
    }

    public function testWorkAfterAnEarlyAckCountsToo(): void
    {
        $queue = $this->queueOf(self::numbers(1, 100));

        $this->consume($queue, function (Delivery $job) use ($queue, &$held): void {
            $job->ack();
            usleep(200_000);
            $held = 100 - self::observer()->count($queue) - $job->body;
            $job->body === '8' && $this->vb->stop();
        });

        self::assertSame(1, $held);
    }

    /** @dataProvider queueTypes */
    public function testTakesNoMoreThanIsLeftOfTheLimit(array $type): void
    {
        $queue = $this->queueOf(self::numbers(1, 400), $type);
        foreach ([1, 2, 7, 300] as $limit) {
            $this->consume($queue, limit: $limit);
        }
        self::waitForConsumers($queue, 0);

        $left = array_map(fn (AMQPMessage $message) => $message->isRedelivered(), self::observer()->drain($queue));
        self::assertSame(array_fill(0, 90, false), $left);
        self::assertNotContains(true, $this->handled('redelivered'));
    }

    public static function burstsOfAcks(): array
    {
        return [
            'a batch' => ['$vb->consumeBatch($queue, fn () => null, size: 300, wait: 10, limit: 300);'],
            'get()' => ['array_map(fn ($job) => $job->ack(), array_map(fn () => $vb->get($queue), range(1, 300)));'],
            'a paused subscription' => [<<<'PHP'
                $subscription = $vb->subscribe($queue, 300);
                $jobs = array_map(fn () => $subscription->next(10), range(1, 300));
                $subscription->pause();
                array_map(fn ($job) => $job->ack(), $jobs);
                PHP],
        ];
    }

    /** @dataProvider burstsOfAcks */
    public function testAcksJustBeforeTheEndAllReachAQuorumQueue(string $code): void
    {
        $queue = $this->queueOf(self::numbers(1, 400), self::QUORUM);

        self::assertSame(0, self::worker($queue, $code)->wait());

        self::assertLeft(self::numbers(301, 400), $queue);
    }

    public function testAnAckIsNotLostBetweenAPauseAndAClose(): void
    {
        foreach (range(1, 5) as $ignored) {
            $subscription = $this->vb->subscribe($queue = $this->queueOf(self::numbers(1, 200), self::QUORUM), 500);
            foreach (range(1, 40) as $number) {
                $job = $subscription->next(self::PATIENCE);
                $number === 40 && $subscription->pause();
                $job->ack();
            }
            $subscription->close();

            self::assertLeft(self::numbers(41, 200), $queue);
        }
    }

    public function testThirtyRunsOfOneMessageLoseNothing(): void
    {
        $queue = $this->queueOf(self::numbers(1, 100), self::QUORUM + ['x-delivery-limit' => 1]);
        foreach (range(1, 30) as $ignored) {
            self::assertSame(1, $this->consume($queue, limit: 1));
        }

        self::assertSame(self::numbers(1, 30), $this->handled('body'));
        self::assertLeft(self::numbers(31, 100), $queue);
    }

    public function testStoppingCancelsBeforeTheLastAck(): void
    {
        $queue = $this->queueOf(['a', 'b'], self::QUORUM);
        $this->consume($queue, fn () => $this->vb->stop());
        $this->consume($queue, limit: 1);

        self::assertSame([['a', 'b'], [false, false]], [$this->handled('body'), $this->handled('redelivered')]);
    }

    /** @dataProvider queueTypes */
    public function testTwoWorkersShareSlowJobsEvenly(array $type): void
    {
        $queue = $this->queueOf([], $type);
        $code = '$vb->consume($queue, function () { usleep(300_000); echo "done\n"; });';
        $workers = [self::worker($queue, $code), self::worker($queue, $code)];
        self::waitForConsumers($queue, 2);
        self::observer()->publish($queue, self::numbers(1, 16));

        $shares = fn () => array_map(fn ($worker) => count(self::lines($worker)), $workers);
        Wait::until(fn () => array_sum($shares()) === 16, 'the jobs');
        self::assertEqualsWithDelta([8, 8], $shares(), 2);
    }

    /**
     * @param list<int> $numbers Of the messages in whose handler to look.
     * @param int $work Microseconds for each message.
     * @return array<int, int> How many were unacked then.
     */
    private function heldAt(array $numbers, string $queue, int $total, ?int $prefetch = null, int $work = 0): array
    {
        $held = [];
        $this->consume($queue, function (Delivery $job) use ($numbers, $queue, $total, $work, &$held): void {
            usleep($work);
            if (in_array($number = (int) $job->body, $numbers)) {
                usleep(200_000); // For the broker to send all that it may.
                $held[$number] = $total - self::observer()->count($queue) - ($number - 1);
                $number === max($numbers) && $this->vb->stop();
            }
        }, prefetch: $prefetch);
        return $held;
    }
}
