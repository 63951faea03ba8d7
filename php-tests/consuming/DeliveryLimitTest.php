<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Consuming;

use VorpalBunny\Delivery;
use VorpalBunny\Dispatcher;
use VorpalBunny\NackException;
use VorpalBunny\RefusedException;

/** A quorum queue deletes a message that has come back too often. None of ours may go that way. */
final class DeliveryLimitTest extends ConsumingTestCase
{
    private const FULL = ['x-max-length' => 0, 'x-overflow' => 'reject-publish'];
    private const KILLER = '$work = fn ($job) => $job->body === "poison"
        ? posix_kill(getmypid(), SIGKILL) : print "$job->body\n";';

    /** @dataProvider ways */
    public function testAJobThatKillsItsWorkerEndsDeadAndAlone(string $way): void
    {
        $queue = $this->quorumQueueFor($way, [...self::numbers(1, 15), 'poison', ...self::numbers(16, 40)]);

        [$bodies, $log] = self::supervise($queue, self::WAYS[$way]);

        self::assertEqualsCanonicalizing(self::numbers(1, 40), array_unique($bodies));
        self::assertStringContainsString('crashed', $log);
        [$letter] = [...$this->vb->deadLetters($queue)];
        self::assertSame([null, $queue], [$letter->exception, $letter->delivery->routing_key]);
        self::assertStringContainsString('crashed', $letter->error);
        self::assertDead(['poison'], $queue);
        self::assertLeft([], $queue);
    }

    public function testItTakesNoMessageOfAnotherQueueWithIt(): void
    {
        $queues = [$this->queueOf(['poison'], self::QUORUM), $this->queueOf(['innocent'], self::QUORUM)];

        [$bodies] = self::supervise($queues[0], '$vb->consume($queues, function ($job) use ($work) {
            usleep(50_000);
            $work($job);
        }, seconds: $seconds);', compact('queues'));

        self::assertSame(['innocent'], $bodies);
        self::assertDead(['poison'], $queues[0]);
        self::assertDead([], $queues[1]);
    }

    public function testNorUnderALowLimitOfTheUsersOwn(): void
    {
        $limited = self::QUORUM + ['x-delivery-limit' => 5];
        $queues = [$this->queueOf(['poison'], $limited), $this->queueOf(['innocent'], $limited)];

        [$bodies] = self::supervise($queues[0], '$vb->consume($queues, function ($job) use ($work) {
            usleep(50_000);
            $work($job);
        }, seconds: $seconds);', compact('queues'));

        self::assertSame(['innocent'], $bodies);
    }

    public function testGetKeepsItFromTheCallerToo(): void
    {
        self::wear($queue = $this->quorumQueueFor('listen', ['poison', 'fine']), 10);

        self::assertStringContainsString('crashed', self::logOf(function () use ($queue): void {
            self::assertSame('fine', ($job = $this->vb->get($queue))->body);
            $job->ack();
        }));
        self::assertDead(['poison'], $queue);
    }

    public function testItStaysInItsQueueWhileTheDeadQueueRefusesIt(): void
    {
        self::wear($queue = $this->quorumQueueFor('listen', ['poison']), 10);
        self::observer()->deleteQueue("$queue.dead");
        self::observer()->declareQueue("$queue.dead", self::FULL);

        self::assertThrows(NackException::class, fn () => $this->consume($queue), 'crashed', 'stays in its queue');

        self::assertSame([], $this->handled);
        $headers = self::observer()->only($queue)->get('application_headers')->getNativeData();
        self::assertLessThan(2, $headers['x-acquired-count'] ?? $headers['x-delivery-count'] ?? 0);
    }

    public function testACopyThatIsRefusedAgainAndAgainLosesNothing(): void
    {
        $queue = $this->quorumQueueFor('consume', ['job']);
        self::observer()->declareQueue("$queue.dead", self::FULL);

        foreach (range(1, 25) as $ignored) {
            $run = fn () => $this->consume($queue, self::throwing(new \LogicException()));
            self::assertThrows(NackException::class, $run, 'stays in its queue');
        }

        self::assertLeft(['job'], $queue);
    }

    public function testWithNoPermissionToWriteItSaysWhatTheBrokerIsAboutToDo(): void
    {
        self::wear($queue = $this->quorumQueueFor('listen', ['poison']), 10);
        self::broker()->admin()->permit($user = self::user(), write: '^$');
        $subscription = (new \VorpalBunny(self::url(user: $user)))->subscribe($queue);

        $next = fn () => $subscription->next(self::PATIENCE);
        self::assertThrows(RefusedException::class, $next, 'ACCESS_REFUSED', 'about to delete');

        self::assertSame('poison', $next()->body, 'A caller that goes on may still decide for itself');
    }

    /** @dataProvider ways */
    public function testRequeueingDeletesNothing(string $way): void
    {
        $queue = $this->quorumQueueFor($way, $bodies = self::numbers(1, 3));
        $worker = self::worker($queue, '$seconds = 30; $seen = [];
            $work = function ($job) use (&$seen) {
                $job->reject(true);
                $seen[$job->body] = ($seen[$job->body] ?? 0) + 1;
                count($seen) === 3 && min($seen) > 25 && exit;
            };' . str_replace('$job->ack()', '', self::WAYS[$way]));

        self::assertEndsCleanly($worker);
        self::assertLeft($bodies, $queue);
        self::assertDead([], $queue);
    }

    public function testAUsersOwnLowLimitStillDeadLettersWhatIsRequeued(): void
    {
        $rules = ['x-dead-letter-exchange' => '', 'x-dead-letter-routing-key' => $parked = $this->queue()];
        $queue = $this->queueOf(['job'], self::QUORUM + $rules + ['x-delivery-limit' => 5]);

        $this->consume($queue, fn (Delivery $job) => $job->reject(true), limit: 6);

        self::assertLeft(['job'], $parked);
    }

    /** @dataProvider ways */
    public function testPoliteRestartsWithAWidePrefetchHandleAllOnce(string $way): void
    {
        $queue = $this->quorumQueueFor($way, $bodies = self::numbers(1, 250));
        $work = function (Delivery $job): void {
            $this->handled[] = $job;
            count($this->handled) % 10 || $this->vb->stop();
        };
        $events = (new Dispatcher($this->vb, ''))->on('#', $work);

        foreach (range(1, 25) as $run) {
            if ($way === 'subscribe') {
                for ($own = $this->vb->subscribe($queue, 100); count($this->handled) < $run * 10; $job->ack()) {
                    $work($job = $own->next(self::PATIENCE));
                }
                $own->close();
            } elseif ($way === 'listen') {
                $events->listen($queue, prefetch: 100, seconds: self::PATIENCE);
            } else {
                $this->vb->consume($queue, $work, prefetch: 100, seconds: self::PATIENCE);
            }
        }

        self::assertEqualsCanonicalizing($bodies, $this->handled('body'));
        self::assertLeft([], $queue);
        self::assertDead([], $queue);
    }

    public function testSubscribingAndLeavingAgainAndAgainLosesNothing(): void
    {
        $queue = $this->quorumQueueFor('listen', ['job']);

        foreach (range(1, 25) as $ignored) {
            $subscription = $this->vb->subscribe($queue);
            self::assertSame($subscription, $subscription::select([$subscription], self::PATIENCE));
            $subscription->close();
        }

        self::assertLeft(['job'], $queue);
        self::assertDead([], $queue);
    }

    /** Restarts a worker until it is no longer killed. Returns the bodies that it handled, and its log. */
    private static function supervise(string $queue, string $loop, array $variables = []): array
    {
        for ([$bodies, $log, $run] = [[], '', 1]; $run <= 15; $run++) {
            $worker = self::worker($queue, '$seconds = 2;' . self::KILLER . $loop, $variables);
            $status = $worker->wait();
            [$bodies, $log] = [[...$bodies, ...self::lines($worker)], $log . $worker->errors()];
            if ($status !== 128 + SIGKILL) {
                self::assertSame(0, $status, $worker->describe());
                return [$bodies, $log];
            }
        }
        self::fail('The message is still killing workers');
    }
}
