<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Consuming;

use VorpalBunny\NackException;
use VorpalBunny\Tests\Rig\Wait;

/** What an operator's policies do to the queues that consuming declares. */
final class PolicyTest extends ConsumingTestCase
{
    public function testAFullDeadQueueRefusesInsteadOfDropping(): void
    {
        $queue = $this->quorumQueueFor('consume', $bodies = self::numbers(1, 12));
        self::broker()->admin()->setPolicy("$queue.dead", ['max-length' => 5]);

        $run = fn () => $this->consume($queue, self::throwing(new \LogicException()));
        self::assertThrows(NackException::class, $run);

        $found = [];
        Wait::until(function () use ($queue, &$found): bool {
            array_push($found, ...self::observer()->bodies($queue), ...self::observer()->bodies("$queue.dead"));
            return count($found) >= 12;
        }, 'every message');
        self::assertEqualsCanonicalizing($bodies, $found);
    }

    /** The first renewal is 10 s into the run, and the broker looks for expired queues every 5 s. */
    public function testARunningWorkerKeepsItsQueuesFromExpiringAndRetriesNothingEarly(): void
    {
        $queue = $this->queueName('.dead', '.wait.60000');
        $unattended = "$queue.control";
        self::broker()->admin()->setPolicy("$queue.", ['expires' => 14_000]);
        $this->vb->declareQueue($queue, 'quorum');
        self::observer()->publish($queue, ['waits', 'dies']);
        $fail = fn ($job) => throw $job->body === 'dies' ? new \LogicException() : new \RuntimeException();

        $log = self::logOf(fn () => $this->consume($queue, $fail, retry: [60], seconds: 30, on_tick: function () use (
            $unattended,
            &$isDeclared,
        ): void {
            if (count($this->handled) === 2 && !$isDeclared) {
                $this->vb->declareQueue($unattended, 'quorum');
                $isDeclared = true;
            }
            $isDeclared && !$this->vb->inspectQueue($unattended) && $this->vb->stop();
        }));

        self::assertSame(['', null], [$log, $this->vb->inspectQueue($unattended)]);
        self::assertSame(['waits', 'dies'], $this->handled('body'));
        self::assertQueueHolds(['waits'], "$queue.wait.60000");
        self::assertDead(['dies'], $queue);
    }

    public function testASubscriptionKeepsItsDeadQueueToo(): void
    {
        $queue = $this->queueOf([], self::QUORUM);
        self::broker()->admin()->setPolicy("$queue.", ['expires' => 14_000]);
        $this->vb->declareQueue("$queue.dead", 'quorum');
        self::observer()->publish("$queue.dead", ['letter']);
        $this->vb->declareQueue($unattended = "$queue.control", 'quorum');

        $subscription = $this->vb->subscribe($queue);
        Wait::until(fn () => !$subscription->next(0.2) && !$this->vb->inspectQueue($unattended), 'the expiry', 30);

        self::assertDead(['letter'], $queue);
    }

    public function testAQueueThatVanishesIsReported(): void
    {
        $worker = self::worker($queue = $this->queueOf(['job']), <<<'PHP'
            $vb->consume($queue, fn () => throw new LogicException(), on_error: fn () => print 'failed');
            PHP);
        $worker->waitForOutput('failed');

        self::observer()->deleteQueue("$queue.dead");

        self::assertStringContainsString("'$queue.dead' has vanished", Wait::until($worker->errors(...), 'the report'));
    }
}
