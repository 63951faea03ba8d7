<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Consuming;

use PhpAmqpLib\Message\AMQPMessage;
use PhpAmqpLib\Wire\AMQPTable;
use VorpalBunny\Delivery;
use VorpalBunny\Exception;
use VorpalBunny\Tests\Rig\Proxy;
use VorpalBunny\Tests\Rig\Wait;

/** The original is acked only after its copy is confirmed and routed. */
final class FailedCopyTest extends ConsumingTestCase
{
    private const FULL = ['x-max-length' => 0, 'x-overflow' => 'reject-publish'];

    public static function copies(): array
    {
        return [
            'to the wait queue' => [self::throwing(new \RuntimeException()), '.wait.100'],
            'to the dead queue' => [self::throwing(new \LogicException()), '.dead'],
            'of a rejected message' => [fn (Delivery $job) => $job->reject(false), '.dead'],
        ];
    }

    /** @dataProvider copies */
    public function testTheOriginalSurvivesAFullQueue(callable $handler, string $suffix): void
    {
        $queue = $this->queueOf(['job']);
        self::observer()->declareQueue($queue . $suffix, self::FULL);

        $this->assertSurvives($queue, $handler);
    }

    /** @dataProvider copies */
    public function testTheOriginalSurvivesAForbiddenPublish(callable $handler): void
    {
        self::broker()->admin()->permit($user = self::user(), write: '^queue');
        $this->vb = new \VorpalBunny(self::url(user: $user));

        $this->assertSurvives($this->queueOf(['job']), $handler);
    }

    /** @dataProvider copies */
    public function testTheOriginalSurvivesAForbiddenDeclaration(callable $handler): void
    {
        self::broker()->admin()->permit($user = self::user(), configure: '^$');
        $this->vb = new \VorpalBunny(self::url(user: $user));

        $this->assertSurvives($this->queueOf(['job']), $handler);
    }

    /** @dataProvider copies */
    public function testTheOriginalSurvivesAnAlarm(callable $handler): void
    {
        $this->vb = new \VorpalBunny(self::url(user: self::user()), call_timeout: 1);
        $queue = $this->queueOf(['job']);
        self::broker()->admin()->raiseAlarm();
        try {
            $this->consumeOne($queue, $handler);
        } finally {
            self::broker()->admin()->clearAlarm();
        }

        self::assertNotSame('acked', $this->handled[0]->settlement());
        self::observer()->waitForCount($queue, 1);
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

    private function assertSurvives(string $queue, callable $handler): void
    {
        $this->consumeOne($queue, $handler);

        $told = array_filter($this->reported, fn (\Throwable $error) => $error instanceof Exception);
        self::assertNotEmpty($told, 'The caller should hear that the copy failed');
        self::assertLeft(['job'], $queue);
    }

    /** Whether the failure is reported or thrown is not the point here. */
    private function consumeOne(string $queue, callable $handler): void
    {
        try {
            $this->consume($queue, $handler, limit: 1);
        } catch (Exception $thrown) {
            $this->reported[] = $thrown;
        }
    }
}
