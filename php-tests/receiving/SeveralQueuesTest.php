<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Receiving;

use VorpalBunny\Delivery;
use VorpalBunny\Dispatcher;
use VorpalBunny\RefusedException;
use VorpalBunny\Tests\Consuming\ConsumingTestCase;
use VorpalBunny\Tests\Rig\Wait;

final class SeveralQueuesTest extends ConsumingTestCase
{
    /** @dataProvider queueTypes */
    public function testTheEarlierQueueIsServedFirstOnOneConnection(array $type): void
    {
        $this->vb = new \VorpalBunny(self::url(user: $user = self::user()));
        $queues = [$this->queueOf(self::numbers(1, 200), $type), $this->queueOf(self::numbers(201, 400), $type)];

        $this->vb->consume($queues, function (Delivery $job) use ($user, &$connections): void {
            $this->handled[] = $job;
            $connections ??= self::broker()->admin()->connections($user);
        }, limit: 400, seconds: 30);

        self::assertSame(self::numbers(1, 400), $this->handled('body'));
        self::assertSame(array_fill_keys($queues, 200), array_count_values($this->handled('queue')));
        self::assertCount(1, $connections);
    }

    /** @dataProvider queueTypes */
    public function testANewMessageOnTheEarlierQueueOvertakesWhatIsPrefetched(array $type): void
    {
        $subscription = $this->vb->subscribe([$high = $this->queueOf([], $type), $this->queueOf(self::numbers(1, 50))]);
        array_map(fn () => $subscription->next(self::PATIENCE)->ack(), range(1, 10));

        self::observer()->publish($high, ['a', 'b', 'c']);
        usleep(100_000);

        foreach (['a', 'b', 'c', '11'] as $body) {
            self::assertSame($body, ($job = $subscription->next(0))->body);
            $job->ack();
        }
        self::assertSame($high, $subscription->queue);
    }

    public function testEachHasItsOwnRetriesAndDeadQueue(): void
    {
        $queues = [$this->workQueueName(), $this->workQueueName()];
        $events = (new Dispatcher($this->vb, ''))->on('#', fn (Delivery $job) => throw new \Exception($job->queue));
        $events->listen($queues, limit: 0);
        array_map(fn (string $queue) => self::observer()->publish($queue, ["for $queue"]), $queues);

        self::assertSame(4, $events->listen($queues, ...['limit' => 4] + $this->defaultOptions()));

        $failedIn = array_count_values(array_map(fn ($error) => $error->getMessage(), $this->reported));
        self::assertEquals(array_fill_keys($queues, 2), $failedIn);
        array_map(fn (string $queue) => self::assertDead(["for $queue"], $queue), $queues);
    }

    public function testAMissingQueueIsNamedAndCostsTheOthersNothing(): void
    {
        $queue = $this->quorumQueueFor('listen', ['job']);

        foreach (range(1, 15) as $ignored) {
            $run = fn () => $this->vb->consume([$queue, 'typo'], 'is_object');
            self::assertThrows(RefusedException::class, $run, 'typo');
        }

        self::assertLeft(['job'], $queue);
        self::assertDead([], $queue);
    }

    public static function badLists(): array
    {
        return [
            'empty' => [[], \InvalidArgumentException::class, 'empty'],
            'repeated' => [['a', 'b', 'a'], \InvalidArgumentException::class, "'a' twice"],
            'an empty name' => [['a', ''], \InvalidArgumentException::class, 'empty'],
            'too long' => [self::numbers(1, 101), \InvalidArgumentException::class, '100'],
            'nested' => [[['a']], \TypeError::class, '$queue'],
        ];
    }

    /** @dataProvider badLists */
    public function testABadListIsNamed(array $queues, string $class, string $cause): void
    {
        self::assertThrows($class, fn () => $this->vb->subscribe($queues), $cause);
        self::assertThrows($class, fn () => $this->vb->consume($queues, 'is_object'), $cause);
        self::assertThrows($class, fn () => $this->vb->consumeBatch($queues, 'is_array'), $cause);
        self::assertThrows($class, fn () => (new Dispatcher($this->vb))->listen($queues), $cause);
    }

    public function testAnUrgentMessageDoesNotWaitForASlowJobWhileAnotherWorkerIdles(): void
    {
        $queues = [$this->queueOf([]), $this->queueOf(['slow'])];
        $work = '$vb->consume($queues, fn ($job) => [print $job->body, $job->body === "slow" && sleep(60)]);';
        ($busy = self::worker('', $work, compact('queues')))->waitForOutput('slow');
        $idle = self::worker('', $work, compact('queues'));
        self::waitForConsumers($queues[0], 2);

        self::observer()->publish($queues[0], ['a', 'b']);

        Wait::until(fn () => strlen($idle->output()) === 2, 'both');
        self::assertSame('slow', $busy->output());
        $busy->signal(SIGKILL);
        $idle->signal(SIGKILL);
    }
}
