<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Receiving;

use PhpAmqpLib\Message\AMQPMessage;
use VorpalBunny\Delivery;
use VorpalBunny\Subscription;
use VorpalBunny\UnavailableException;
use VorpalBunny\Tests\Rig\Proxy;
use VorpalBunny\Tests\Rig\Wait;
use VorpalBunny\Tests\Consuming\ConsumingTestCase;

final class OwnLoopTest extends ConsumingTestCase
{
    /** @dataProvider queueTypes */
    public function testNothingMeansThatTheQueueIsEmpty(array $type): void
    {
        $subscription = $this->vb->subscribe($this->queueOf($bodies = self::numbers(1, 200), $type));

        for ($taken = []; $job = $subscription->next(0); $job->ack()) {
            $taken[] = $job->body;
        }

        self::assertSame($bodies, $taken);
    }

    /** @dataProvider queueTypes */
    public function testIsEmptyIsTrueOnlyOfAnEmptyQueue(array $type): void
    {
        $subscription = $this->vb->subscribe($queue = $this->queueOf([], $type));

        foreach (range(1, 10) as $ignored) {
            self::assertTrue($subscription->isEmpty());
            $this->vb->publish('', $queue, 'job');
            self::assertFalse($subscription->isEmpty());
            $subscription->next(0)->release();
            self::assertFalse($subscription->isEmpty());
            $subscription->next(0)->ack();
        }
    }

    public function testAnOutageIsNotAnEmptyQueue(): void
    {
        $proxy = new Proxy(self::broker()->port);
        $subscription = (new \VorpalBunny(self::url(via: $proxy)))->subscribe($this->queueOf(['held']));
        $job = $subscription->next(self::PATIENCE);
        self::assertSame([null, true], [$subscription->outage(), $job->isLive()]);

        [$port, $proxy] = [$proxy->port, null];

        self::assertInstanceOf(UnavailableException::class, Wait::until($subscription->outage(...), 'the loss'));
        self::assertThrows(UnavailableException::class, $subscription->isEmpty(...));
        self::assertFalse($job->isLive());
        $proxy = new Proxy(self::broker()->port, $port);
        self::logOf(fn () => self::assertSame('held', $subscription->next(self::PATIENCE)->body));
        self::assertSame([null, false], [$subscription->outage(), $job->isLive()]);
    }

    /** @dataProvider queueTypes */
    public function testSelectGivesTheFirstThatHasAMessage(array $type): void
    {
        $queues = [$this->queueOf(self::numbers(1, 30), $type), $this->queueOf(self::numbers(31, 60), $type)];
        $subscriptions = array_map($this->vb->subscribe(...), $queues);

        for ($taken = []; $ready = Subscription::select($subscriptions, 0); $job->ack()) {
            $taken[] = ($job = $ready->next(0))->body;
        }

        self::assertSame(self::numbers(1, 60), $taken);
        self::assertNull(self::assertTakes(0.3, 2, fn () => Subscription::select($subscriptions, 0.3)));
        self::assertThrows(\InvalidArgumentException::class, fn () => Subscription::select([], 0), 'empty');
        self::assertThrows(\TypeError::class, fn () => Subscription::select([$queues[0]], 0), 'Subscription');
    }

    public static function waits(): array
    {
        return ['next' => ['$own[1]->next()'], 'select' => ['VorpalBunny\Subscription::select($own)?->next(0)']];
    }

    /** @dataProvider waits */
    public function testAWaitEndsOnAMessageOrAnInterruption(string $wait): void
    {
        $worker = self::worker($queue = $this->queue(), <<<PHP
            \$own = [\$vb->subscribe(), \$vb->subscribe(\$queue)];
            pcntl_signal(SIGUSR1, fn () => \$own[1]->interrupt());
            echo 'waiting ';
            echo json_encode($wait), ' ';
            echo {$wait}->body;
            PHP);
        $worker->waitForOutput('waiting');
        $worker->signal(SIGUSR1);
        $worker->waitForOutput('null');
        self::observer()->publish($queue, ['job']);

        self::assertEndsCleanly($worker);
        self::assertSame('waiting null job', $worker->output());
    }

    /** @dataProvider queueTypes */
    public function testAPausedOneHoldsOnlyWhatItHasHandedOut(array $type): void
    {
        $subscription = $this->vb->subscribe($queue = $this->queueOf(self::numbers(1, 40), $type));
        array_map(fn () => $subscription->next(self::PATIENCE)->ack(), range(1, 19));
        $held = $subscription->next(self::PATIENCE);

        $subscription->pause();

        self::observer()->waitForCount($queue, 20);
        self::assertSame([null, false], [$subscription->next(0.1), $subscription->isEmpty()]);
        $held->ack();
        $subscription->resume();
        for ($rest = []; $job = $subscription->next(0); $job->ack()) {
            $rest[] = $job->body;
        }
        self::assertEqualsCanonicalizing(self::numbers(21, 40), $rest);
        $subscription->close();
        self::assertLeft([], $queue);
    }

    public function testReleasingAgainAndAgainIsNoAttemptAndLosesNothing(): void
    {
        $subscription = $this->vb->subscribe($queue = $this->quorumQueueFor('listen', ['job']));

        foreach (range(1, 25) as $ignored) {
            ($job = $subscription->next(self::PATIENCE))->release();
            self::assertSame(['job', 1], [$job->body, $job->attempt]);
            self::assertSame(['requeued', false], [$job->settlement(), $job->isLive()]);
        }
        self::assertDead([], $queue);
    }

    public function testRetryBringsItBackAsTheNextAttemptAndMakesNoQueueForEachDelay(): void
    {
        self::observer()->bind($queue = $this->queueOf([]), 'amq.direct', $key = self::name('key'));
        $message = new AMQPMessage('job', ['priority' => 3, 'user_id' => 'guest']);
        self::observer()->publish($key, [$message], 'amq.direct');
        $job = ($subscription = $this->vb->subscribe($queue))->next(self::PATIENCE);

        foreach ([2 => 0.31, 3 => 0, 4 => 0.2] as $attempt => $after) {
            $retry = fn () => [$job->retry($after), $subscription->next(self::PATIENCE)][1];
            $job = self::assertTakes($after, 15, $retry);

            self::assertSame([$attempt, 'amq.direct', $key], [$job->attempt, $job->exchange, $job->routing_key]);
            self::assertSame([['priority' => 3], 'guest', 'job'], [$job->properties, $job->user_id, $job->body]);
        }
        self::assertSame([], preg_grep("/^$queue.wait/", self::broker()->admin()->queues()));
    }

    public function testABadRetryIsNamedAndSettlesNothing(): void
    {
        $job = ($subscription = $this->vb->subscribe($this->queueOf(['job'])))->next(self::PATIENCE);
        $stream = $this->queueOf(['event'], ['x-queue-type' => 'stream']);
        $event = ($reader = $this->vb->subscribe($stream, arguments: ['x-stream-offset' => 0]))->next(self::PATIENCE);

        foreach ([-1, INF, NAN] as $after) {
            self::assertThrows(\InvalidArgumentException::class, fn () => $job->retry($after), '$after');
        }
        self::assertThrows(\InvalidArgumentException::class, fn () => $job->retry(86_400 * 400), 'year');
        self::assertThrows(\InvalidArgumentException::class, fn () => $event->retry(1), 'stream');
        self::assertThrows(\InvalidArgumentException::class, $event->release(...), 'stream');

        self::assertSame([true, true], [$job->isLive(), $event->isLive()]);
        array_map(fn (Subscription $each) => $each->close(), [$subscription, $reader]);
    }

    public function testARetryLeavesNoQueueBehindForAPrivateOne(): void
    {
        self::observer()->publish(($subscription = $this->vb->subscribe())->queue, ['event']);
        $event = $subscription->next(self::PATIENCE);

        self::assertThrows(\InvalidArgumentException::class, fn () => $event->retry(1), 'private queue');

        self::assertTrue($event->isLive());
    }

    public function testWhatIsConfirmedAfterAnEmptyPollIsFoundByTheNext(): void
    {
        $subscription = $this->vb->subscribe($queue = $this->queueOf([], self::QUORUM));
        foreach (self::numbers(1, 150) as $body) {
            self::assertNull($subscription->next(0));
            $this->vb->publish('', $queue, $body);
            self::assertSame($body, ($job = $subscription->next(0))?->body);
            $job->ack();
        }
    }

    public function testAStreamIsNotEmptyWhileTheReaderHasNoRoom(): void
    {
        $stream = $this->queueOf(['a', 'b'], ['x-queue-type' => 'stream']);
        $reader = $this->vb->subscribe($stream, 1, ['x-stream-offset' => 0]);

        self::assertSame(['a', false], [$reader->next(self::PATIENCE)->body, $reader->isEmpty()]);
    }

    public function testAReplyGoesToReplyToWithTheCorrelationId(): void
    {
        $asked = ['reply_to' => $answers = $this->queue(), 'correlation_id' => 'q1'];
        $queue = $this->queueOf([new AMQPMessage('2', $asked), new AMQPMessage('3', ['reply_to' => 'gone']), 'mute']);

        $this->consume($queue, fn (Delivery $job) => $job->reply("$job->body!", ['type' => 'answer']), limit: 3);

        $reply = self::observer()->only($answers);
        self::assertSame('2!', $reply->getBody());
        self::assertSame(['q1', 'answer'], [$reply->get('correlation_id'), $reply->get('type')]);
        self::assertStringContainsString('reply_to', $this->reported[0]->getMessage());
        self::assertDead(['mute'], $queue);
    }
}
