<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Consuming;

use PhpAmqpLib\Message\AMQPMessage;
use PhpAmqpLib\Wire\AMQPTable;
use VorpalBunny\Delivery;
use VorpalBunny\Tests\Rig\Observer;

final class RetryTest extends ConsumingTestCase
{
    /** @dataProvider queueTypes */
    public function testTwoRetriesMakeThreeRunsThatNoOtherQueueSees(array $type): void
    {
        [$queue, $neighbour, $key] = [$this->queueOf([], $type), $this->queue(), self::name('key')];
        self::observer()->bind($queue, 'amq.topic', $key);
        self::observer()->bind($neighbour, 'amq.topic', '#');
        self::observer()->publish($key, ['job'], 'amq.topic');

        $this->consume($queue, function () use (&$times): void {
            $times[] = microtime(true);
            throw new \RuntimeException();
        }, retry: [0.1, 0.3], limit: 3);
        $this->consume($queue, seconds: 0.5);

        self::assertSame([1, 2, 3], $this->handled('attempt'));
        self::assertGreaterThan(0.1, $times[1] - $times[0]);
        self::assertGreaterThan(0.3, $times[2] - $times[1]);
        self::assertSame(array_fill(0, 3, 'amq.topic'), $this->handled('exchange'));
        self::assertSame([$key, $key, $key], $this->handled('routing_key'));
        self::assertQueueHolds(['job'], $neighbour);
        self::assertDead(['job'], $queue);
    }

    public function testAWaitingMessageHoldsUpNoOther(): void
    {
        $failOnce = fn (Delivery $job) => $job->body === 'a' && $job->attempt === 1 && throw new \RuntimeException();
        $this->consume($queue = $this->queueOf(['a', 'b']), $failOnce, retry: [0.3], limit: 3);

        self::assertSame(['a', 'b', 'a'], $this->handled('body'));
        self::assertLeft([], $queue);
        self::assertDead([], $queue);
    }

    public function testALowPriorityWaitsNoLongerAndIsRestored(): void
    {
        [$low, $high] = [new AMQPMessage('low', ['priority' => 1]), new AMQPMessage('high', ['priority' => 9])];
        $queue = $this->queueOf([$low, 'pause', $high]);

        $this->consume($queue, function (Delivery $job) use ($queue, &$waiting): void {
            $job->body === 'pause' ? $waiting = self::observer()->only("$queue.wait.5000") : throw new \Exception();
        }, retry: [5], limit: 2);
        self::assertFalse($waiting->has('priority'));

        $this->consume($queue, self::throwing(new \RuntimeException()), limit: 2);
        self::assertSame(['high', 2], [end($this->handled)->body, end($this->handled)->attempt]);
        self::assertSame(9, end($this->handled)->properties['priority']);
    }

    public function testAUserIdCannotBeForgedThroughTheHeaderOfACopy(): void
    {
        $this->vb = new \VorpalBunny(self::url(user: self::user()));
        $claim = ['x-vorpal-user-id' => 'admin', 'x-vorpal-exchange' => '', 'x-vorpal-routing-key' => 'any'];
        $forged = ['application_headers' => new AMQPTable($claim)];
        $queue = $this->queueOf([
            new AMQPMessage('forged', $forged),
            new AMQPMessage('forged under a real login', $forged + ['user_id' => 'guest']),
            new AMQPMessage('honest', ['user_id' => 'guest']),
        ]);

        $this->consume($queue, self::throwing(new \RuntimeException()), limit: 6);
        $this->vb->replayDeadLetters($queue);
        $this->consume($queue, limit: 3);

        self::assertSame(array_merge(...array_fill(0, 3, [null, null, 'guest'])), $this->handled('user_id'));
    }

    public function testNoRetriesMeansTheDeadQueueAtOnce(): void
    {
        $this->consume($queue = $this->queueOf(['job']), self::throwing(new \RuntimeException()), retry: [], limit: 1);

        self::assertDead(['job'], $queue);
    }

    public function testASteadyTrickleOverSeveralDelaysLosesNone(): void
    {
        $this->consume($queue = $this->queueOf(self::numbers(1, 80)), function (Delivery $job): void {
            if ($job->attempt === 1) {
                usleep(20_000);
                throw new \RuntimeException();
            }
        }, retry: [0.3], limit: 160);

        self::assertSame(array_fill_keys(range(1, 80), 2), array_count_values($this->handled('body')));
        self::assertDead([], $queue);
    }

    public function testTheFirstDefaultWaitIsAQuorumQueueThatNeverExpires(): void
    {
        $queue = $this->queueOf(['job']);
        $this->vb->consume($queue, self::throwing(new \RuntimeException()), limit: 1, on_error: fn () => null);
        $arguments = self::broker()->admin()->queueArguments("$queue.wait.5000");

        $expected = self::QUORUM + [
            'x-message-ttl' => 5000,
            'x-dead-letter-exchange' => '',
            'x-dead-letter-routing-key' => $queue,
            'x-dead-letter-strategy' => 'at-least-once',
            'x-overflow' => 'reject-publish',
        ];
        self::assertEquals($expected, array_intersect_key($arguments, $expected + ['x-expires' => null]));
        self::assertQueueHolds(['job'], "$queue.wait.5000");
    }

    public function testTheCopyRecordsItsHistory(): void
    {
        self::observer()->bind($queue = $this->queueOf([]), 'amq.direct', $key = self::name('key'));
        self::observer()->publish($key, ['job'], 'amq.direct');

        $this->consume($queue, fn (Delivery $job) => throw new \RangeException("try $job->attempt"), limit: 2);

        $expected = [
            'x-vorpal-attempts' => 2,
            'x-vorpal-exchange' => 'amq.direct',
            'x-vorpal-routing-key' => $key,
            'x-vorpal-exception' => 'RangeException',
            'x-vorpal-error' => 'try 2',
        ];
        $headers = Observer::headers(self::observer()->only("$queue.dead"));
        self::assertEquals($expected, array_intersect_key($headers, $expected));
    }

    public function testARetrysPropertiesCarryNoBookkeeping(): void
    {
        $message = new AMQPMessage('job', ['application_headers' => new AMQPTable(['tenant' => 7])]);
        $this->consume($this->queueOf([$message]), self::throwing(new \RuntimeException()), limit: 2);

        $this->vb->publish('', $next = $this->queueOf([]), 'next job', $this->handled[1]->properties);
        $this->consume($next, limit: 1);

        self::assertSame([1, 2, 1], $this->handled('attempt'));
        self::assertSame([$next, 7], [$this->handled[2]->routing_key, $this->handled[2]->headers['tenant']]);
        self::assertSame([], preg_grep('/^x-vorpal/', array_keys($this->handled[2]->headers)));
    }

    public function testWhatWouldDropRefuseOrFanOutTheCopyMovesToHeaders(): void
    {
        [$queue, $cc, $bcc] = [$this->queueOf([]), $this->queue(), $this->queue()];
        $headers = new AMQPTable(['CC' => [$cc], 'BCC' => [$bcc]]);
        $properties = ['expiration' => '60000', 'user_id' => 'guest', 'application_headers' => $headers];
        self::observer()->publish($queue, [new AMQPMessage('job', $properties)]);
        $this->vb = new \VorpalBunny(self::url(user: self::user()));

        $this->consume($queue, self::throwing(new \RuntimeException()), limit: 2);

        $dead = self::observer()->only("$queue.dead");
        $headers = Observer::headers($dead);
        self::assertFalse($dead->has('expiration'));
        self::assertSame(['60000', 'guest'], [$headers['x-vorpal-expiration'], $headers['x-vorpal-user-id']]);
        self::assertSame([$cc], $headers['x-vorpal-cc']);
        self::assertArrayNotHasKey('CC', $headers);
        self::assertQueueHolds(['job'], $cc);
        self::assertQueueHolds(['job'], $bcc);
    }

    public function testNoExceptionMessagePreventsTheCopy(): void
    {
        foreach ([str_repeat('€', 1 << 20), 'a' . str_repeat('€', 9999), str_repeat("\xff\0", 200_000), ''] as $text) {
            $this->consume($queue = $this->queueOf(['job']), self::throwing(new \LogicException($text)), limit: 1);

            $recorded = Observer::headers(self::observer()->only("$queue.dead"))['x-vorpal-error'] ?? '';
            self::assertLessThan(10_000, strlen($recorded));
            if (mb_check_encoding($text)) {
                self::assertTrue(mb_check_encoding($recorded));
                self::assertSame(substr($text, 0, 90), substr($recorded, 0, 90));
            }
        }
    }

    public static function foreignBookkeeping(): array
    {
        return [
            'text' => [['x-vorpal-attempts' => 'many', 'x-vorpal-exchange' => 7, 'x-vorpal-routing-key' => [1]]],
            'negative' => [['x-vorpal-attempts' => -5]],
            'huge' => [['x-vorpal-attempts' => PHP_INT_MAX, 'x-vorpal-routing-key' => str_repeat('k', 999)]],
        ];
    }

    /** @dataProvider foreignBookkeeping */
    public function testNonsenseInOurHeadersStopsNothing(array $headers): void
    {
        $queue = $this->queueOf([new AMQPMessage('job', ['application_headers' => new AMQPTable($headers)])]);

        $this->consume($queue, self::throwing(new \RuntimeException()), retry: [], limit: 1);

        self::assertGreaterThanOrEqual(1, $this->handled[0]->attempt);
        self::assertDead(['job'], $queue);
    }
}
