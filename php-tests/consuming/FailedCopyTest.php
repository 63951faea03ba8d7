<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Consuming;

use PhpAmqpLib\Message\AMQPMessage;
use PhpAmqpLib\Wire\AMQPTable;
use VorpalBunny\Delivery;
use VorpalBunny\Exception;
use VorpalBunny\RefusedException;
use VorpalBunny\Tests\Rig\Proxy;
use VorpalBunny\Tests\Rig\Wait;

/** The original is acked only after its copy is confirmed and routed. */
final class FailedCopyTest extends ConsumingTestCase
{
    private const FULL = ['x-max-length' => 0, 'x-overflow' => 'reject-publish'];

    public static function copies(): array
    {
        return [
            'to the wait queue' => [self::throwing(new \RuntimeException()), [0.1], '.wait.100'],
            'to the dead queue' => [self::throwing(new \LogicException()), [], '.dead'],
            'of a rejected message' => [fn (Delivery $job) => $job->reject(false), [], '.dead'],
        ];
    }

    /** @dataProvider copies */
    public function testTheOriginalSurvivesAFullQueue(callable $handler, array $retry, string $suffix): void
    {
        $queue = $this->queueOf(['job']);
        self::observer()->declareQueue($queue . $suffix, self::FULL);

        $this->assertSurvives($queue, $handler, $retry);
    }

    /** @dataProvider copies */
    public function testTheOriginalSurvivesAForbiddenPublish(callable $handler, array $retry): void
    {
        self::broker()->admin()->permit($user = self::user(), write: '^queue');
        $this->vb = new \VorpalBunny(self::url(user: $user));

        $this->assertSurvives($this->queueOf(['job']), $handler, $retry);
    }

    /** @dataProvider copies */
    public function testTheOriginalSurvivesAForbiddenDeclaration(callable $handler, array $retry): void
    {
        self::broker()->admin()->permit($user = self::user(), configure: '^$');
        $this->vb = new \VorpalBunny(self::url(user: $user));

        $this->assertSurvives($this->queueOf(['job']), $handler, $retry);
    }

    public function testAnAlarmNeitherRepeatsTheCopyNorDelaysSigterm(): void
    {
        $queues = [$this->queueOf(['job']), $this->queueOf(['job'])];
        // With a dead queue to take it, a copy that was sent twice would show.
        self::observer()->declareQueue("$queues[1].dead");
        self::broker()->admin()->raiseAlarm();
        try {
            [$stopped, $patient] = $workers = array_map(fn (string $queue) => self::worker($queue, <<<'PHP'
                $vb->consume($queue, fn () => [print 'failing', throw new LogicException()], limit: 1);
                PHP, ['url' => self::url() . '?call_timeout=1']), $queues);
            array_map(fn ($worker) => $worker->waitForOutput('failing'), $workers);
            usleep(1_200_000);
            $stopped->signal(SIGTERM);

            self::assertSame([0, true], [$stopped->wait(3), $patient->isRunning()]);
        } finally {
            self::broker()->admin()->clearAlarm();
        }

        self::assertSame(0, $patient->wait());
        self::assertLeft(['job'], $queues[0]);
        self::assertLeft([], $queues[1]);
        self::assertDead(['job'], $queues[1]);
    }

    public function testTheOriginalSurvivesWhileTheCopyIsOnItsWay(): void
    {
        $proxy = new Proxy(self::broker()->port);
        $proxy->at(Proxy::UP, 'x-vorpal-attempts', Proxy::HOLD);
        $worker = self::worker($queue = $this->queueOf(['job']), <<<'PHP'
            $vb->consume($queue, fn () => throw new LogicException());
            PHP, ['url' => self::url(via: $proxy)]);
        Wait::until($proxy->triggered(...), 'the copy');
        usleep(300_000);
        $worker->signal(SIGKILL);
        unset($proxy);

        self::assertLeft(['job'], $queue);
    }

    public function testADeadQueueThatWasDeletedIsDeclaredAgain(): void
    {
        $queue = $this->queueOf(['first', 'second']);

        $this->consume($queue, function (Delivery $job) use ($queue): void {
            $job->body === 'second' && self::observer()->deleteQueue("$queue.dead");
            throw new \LogicException();
        }, limit: 2);

        self::assertDead(['second'], $queue);
    }

    public function testAMessageWithNoRoomForOurHeadersIsNotLost(): void
    {
        $headers = new AMQPTable(['filler' => str_repeat('f', 131_000)]);
        $queue = $this->queueOf([new AMQPMessage('job', ['application_headers' => $headers])]);
        self::observer()->declareQueue("$queue.dead");

        $this->consumeOne($queue, self::throwing(new \LogicException(str_repeat('e', 5000))));

        $found = fn () => [...self::observer()->bodies($queue), ...self::observer()->bodies("$queue.dead")];
        self::assertSame(['job'], Wait::until($found, 'the message'));
    }

    private function assertSurvives(string $queue, callable $handler, array $retry): void
    {
        self::assertInstanceOf(RefusedException::class, $this->consumeOne($queue, $handler, $retry));
        self::assertLeft(['job'], $queue);
    }

    /** Returns what was thrown. */
    private function consumeOne(string $queue, callable $handler, array $retry = []): ?Exception
    {
        try {
            $this->consume($queue, $handler, retry: $retry, limit: 1);
            return null;
        } catch (Exception $thrown) {
            return $thrown;
        }
    }
}
