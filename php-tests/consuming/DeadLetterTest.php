<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Consuming;

use PhpAmqpLib\Channel\AMQPChannel;
use VorpalBunny\NackException;
use VorpalBunny\RefusedException;
use VorpalBunny\Tests\Rig\Wait;
use VorpalBunny\UnroutableException;

final class DeadLetterTest extends ConsumingTestCase
{
    public function testReplayMovesMessagesBackInOrderWithTheirAttemptsReset(): void
    {
        [$queue, $neighbour, $key] = [$this->queueOf([]), $this->queue(), self::name('key')];
        array_map(fn (string $bound) => self::observer()->bind($bound, 'amq.direct', $key), [$queue, $neighbour]);
        self::observer()->publish($key, ['a', 'b', 'c'], 'amq.direct');
        $this->consume($queue, self::throwing(new \RuntimeException()), limit: 6);
        $this->handled = [];

        self::assertSame(2, $this->vb->replayDeadLetters($queue, limit: 2));
        self::assertSame(1, $this->vb->replayDeadLetters($queue));
        self::assertSame(0, $this->vb->replayDeadLetters($queue));
        $this->consume($queue, limit: 3);

        self::assertSame([['a', 'b', 'c'], [1, 1, 1]], [$this->handled('body'), $this->handled('attempt')]);
        self::assertSame(['amq.direct', $key], [$this->handled[0]->exchange, $this->handled[0]->routing_key]);
        self::assertQueueHolds(['a', 'b', 'c'], $neighbour);
        self::assertDead([], $queue);
    }

    public function testReplayEndsThoughAWorkerKeepsSendingThemBack(): void
    {
        $queue = $this->queueOf(self::numbers(1, 150));
        $worker = self::worker($queue, '$vb->consume($queue, fn ($job) => $job->reject(false));');
        self::waitForConsumers($queue, 1);
        Wait::until(fn () => ($this->vb->inspectQueue("$queue.dead")['messages'] ?? 0) === 150, 'dead letters', 60);

        self::assertSame(150, $this->vb->replayDeadLetters($queue));
        self::observer()->waitForCount("$queue.dead", 150, 60);
        $worker->stop();
        self::assertDead(self::numbers(1, 150), $queue);
    }

    public function testReplayWithoutADeadQueueMovesNothing(): void
    {
        self::assertSame(0, $this->vb->replayDeadLetters($this->queue()));
    }

    public function testAQueueThatDoesNotExistIsNamed(): void
    {
        foreach ([$this->vb->replayDeadLetters(...), $this->vb->deadLetters(...)] as $call) {
            $refusal = self::assertThrows(RefusedException::class, fn () => $call('typo'), 'typo');
            self::assertSame(404, $refusal->getCode());
        }
    }

    public function testReplayLosesNothingThatTheQueueWillNotTake(): void
    {
        $queue = $this->queueOf([], ['x-max-length' => 1, 'x-overflow' => 'reject-publish']);
        self::observer()->declareQueue("$queue.dead");
        self::observer()->publish("$queue.dead", ['a', 'b', 'c']);
        $replay = fn () => $this->vb->replayDeadLetters($queue);

        self::assertThrows(NackException::class, $replay);
        self::assertQueueHolds(['a'], $queue);
        self::observer()->deleteQueue($queue);
        self::assertThrows(UnroutableException::class, $replay, $queue);
        self::assertDead(['b', 'c'], $queue);
    }

    public function testTheDeadQueueDropsNothingHoweverOftenItIsRead(): void
    {
        $this->consume($queue = $this->queueOf(['job']), self::throwing(new \LogicException()), limit: 1);

        self::observer()->onChannel(function (AMQPChannel $channel) use ($queue): void {
            foreach (range(1, 40) as $read) {
                Wait::until(fn () => $channel->basic_get("$queue.dead"), "read $read", 3)->reject();
            }
        });
        self::assertDead(['job'], $queue);
    }

    /** The broker drops a message that it would dead-letter into a queue which its x-death already names. */
    public function testAReplayedKillerCanBeRetried(): void
    {
        self::wear($queue = $this->quorumQueueFor('listen', ['poison']), 10);
        self::observer()->onChannel(fn (AMQPChannel $channel) => $channel->basic_get($queue));
        self::observer()->waitForCount("$queue.dead", 1);

        self::assertStringContainsString('crashes', [...$this->vb->deadLetters($queue)][0]->error);
        self::assertSame(1, $this->vb->replayDeadLetters($queue));
        $this->consume($queue, self::throwing(new \RuntimeException()), limit: 2);

        self::assertSame([[1, 2], [$queue, $queue]], [$this->handled('attempt'), $this->handled('routing_key')]);
        self::assertDead(['poison'], $queue);
    }
}
