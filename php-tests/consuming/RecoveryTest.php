<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Consuming;

use PhpAmqpLib\Message\AMQPMessage;
use PhpAmqpLib\Wire\AMQPTable;
use VorpalBunny\Delivery;
use VorpalBunny\RefusedException;
use VorpalBunny\Tests\Rig\Proxy;
use VorpalBunny\Tests\Rig\Wait;

final class RecoveryTest extends ConsumingTestCase
{
    public function testHeartbeatsGoOnWhileAHandlerSleeps(): void
    {
        $proxy = new Proxy(self::broker()->port);
        $worker = self::worker($queue = $this->queueOf(['slow']), <<<'PHP'
            $vb->consume($queue, fn ($job) => print "$job->body, " . sleep(10) . ' s left', limit: 1, prefetch: 1);
            PHP, ['url' => self::url(via: $proxy) . '?heartbeat=1']);

        self::assertEndsCleanly($worker);
        self::assertSame(['slow, 0 s left', 1], [$worker->output(), $proxy->accepted()]);
        self::assertLeft([], $queue);
    }

    public function testABrokerRestartInMidStreamLosesNothing(): void
    {
        $bodies = self::numbers(1, 400);
        $queues = [$this->queueOf($bodies), $this->queueOf($bodies, self::QUORUM)];
        $code = '$vb->consume($queue, function ($job) { usleep(5000); echo "$job->body\n"; });';
        $workers = array_map(fn (string $queue) => self::worker($queue, $code), $queues);
        array_map(fn ($worker) => $worker->waitForOutput("\n10\n"), $workers);

        self::broker()->restart();

        foreach ($workers as $index => $worker) {
            self::observer()->publish($queues[$index], ['last']);
            $worker->waitForOutput('last', 40);
            Wait::until(fn () => !array_diff($bodies, self::lines($worker)), 'every message');
            $worker->signal(SIGTERM);
            self::assertSame(0, $worker->wait(), $worker->describe());
        }
    }

    public function testAnAckFromALostConnectionIsNotSentOnTheNewOne(): void
    {
        $proxy = new Proxy(self::broker()->port);
        $subscription = (new \VorpalBunny(self::url(via: $proxy)))->subscribe($queue = $this->queueOf(['one']));
        $old = $subscription->next(self::PATIENCE);
        $proxy->now(Proxy::RESET);
        $new = $subscription->next(self::PATIENCE);

        $old->ack();
        $subscription->close();

        self::assertSame(['one', true], [$new->body, $new->redelivered]);
        self::assertLeft(['one'], $queue);
    }

    public function testAConnectionLostDuringAHandlerMeansARedelivery(): void
    {
        $this->vb = new \VorpalBunny(self::url(user: $user = self::user()));
        $cut = fn (Delivery $job) => $job->redelivered || self::broker()->admin()->closeConnections($user);

        self::assertSame(2, $this->consume($queue = $this->queueOf(['one']), $cut, limit: 2));
        self::assertSame([false, true], $this->handled('redelivered'));
        self::assertLeft([], $queue);
    }

    public function testATemporaryQueueKeepsItsNameAndBindings(): void
    {
        $proxy = new Proxy(self::broker()->port);
        $subscription = (new \VorpalBunny(self::url(via: $proxy)))->subscribe();
        $subscription->bind('amq.direct', $key = self::name('key'));
        self::assertThrows(RefusedException::class, fn () => $subscription->bind('nowhere'));
        $name = $subscription->queue;

        $proxy->now(Proxy::RESET);

        foreach ([[$key, 'amq.direct'], [$name, '']] as [$routingKey, $exchange]) {
            Wait::until(function () use ($subscription, $routingKey, $exchange): bool {
                self::observer()->publish($routingKey, [$routingKey], $exchange);
                return $subscription->next(0.1)?->body === $routingKey;
            }, "a message by $routingKey");
        }
        self::assertSame($name, $subscription->queue);
        // Reconnecting may take more than one attempt.
        self::assertGreaterThanOrEqual(2, $proxy->accepted());
    }

    public function testAStreamGoesOnWhereItLeftOff(): void
    {
        $proxy = new Proxy(self::broker()->port);
        $stream = $this->queue(['x-queue-type' => 'stream']);
        $subscription = (new \VorpalBunny(self::url(via: $proxy)))->subscribe($stream);
        self::observer()->publish($stream, ['acked', 'unsettled']);
        $subscription->next(self::PATIENCE)->ack();
        $subscription->next(self::PATIENCE);

        $proxy->now(Proxy::HOLD);
        self::observer()->publish($stream, ['meanwhile']);
        $proxy->now(Proxy::RESET);
        $proxy->release();

        self::assertSame('unsettled', $subscription->next(self::PATIENCE)?->body);
        self::assertSame('meanwhile', $subscription->next(self::PATIENCE)?->body);
    }

    /** @dataProvider queueTypes */
    public function testAForwardedStreamOffsetDoesNotStopAnOrdinaryQueueResuming(array $type): void
    {
        $proxy = new Proxy(self::broker()->port);
        $forwarded = new AMQPMessage('one', ['application_headers' => new AMQPTable(['x-stream-offset' => 7])]);
        $subscription = (new \VorpalBunny(self::url(via: $proxy)))->subscribe($this->queueOf([$forwarded], $type));
        $subscription->next(self::PATIENCE);

        $proxy->now(Proxy::RESET);

        self::assertTrue($subscription->next(self::PATIENCE)?->redelivered);
    }

    public function testMissingHeartbeatsMeanANewConnection(): void
    {
        $proxy = new Proxy(self::broker()->port);
        $subscription = (new \VorpalBunny(self::url(via: $proxy) . '?heartbeat=1'))->subscribe($queue = $this->queue());
        $proxy->at(Proxy::DOWN, Proxy::method(60, 60), Proxy::HOLD);
        self::observer()->publish($queue, ['one']);

        self::assertTrue($subscription->next(self::PATIENCE)->redelivered);
    }

    public function testItMovesToAnotherHost(): void
    {
        $proxies = [new Proxy(self::broker()->port), new Proxy(self::broker()->port)];
        $vb = new \VorpalBunny("amqp://127.0.0.1:{$proxies[0]->port},127.0.0.1:{$proxies[1]->port}");
        $subscription = $vb->subscribe($queue = $this->queue());

        unset($proxies[$proxies[0]->accepted() ? 0 : 1]);
        self::observer()->publish($queue, ['one']);

        self::assertSame('one', $subscription->next(self::PATIENCE)->body);
        self::assertSame(1, current($proxies)->accepted());
    }

    public function testItBacksOffAndNextKeepsItsTimeoutMeanwhile(): void
    {
        $proxy = new Proxy(self::broker()->port);
        $subscription = (new \VorpalBunny(self::url(via: $proxy)))->subscribe($queue = $this->queue());
        $proxy->at(Proxy::UP, 'AMQP', Proxy::RESET, times: 1_000_000);
        $proxy->now(Proxy::RESET);

        self::assertNull(self::assertTakes(2, 3, fn () => $subscription->next(2)));
        self::assertThat($proxy->triggered(), self::logicalAnd(self::greaterThan(1), self::lessThan(20)));
        $proxy->release();
        self::observer()->publish($queue, ['one']);
        self::assertSame('one', $subscription->next(self::PATIENCE)->body);
    }

    /** @dataProvider queueTypes */
    public function testADeletedQueueIsAnException(array $type): void
    {
        $subscription = $this->vb->subscribe($queue = $this->queue($type));
        self::observer()->deleteQueue($queue);
        self::assertThrows(RefusedException::class, fn () => $subscription->next(self::PATIENCE), $queue);

        $queue = $this->queueOf(['one'], $type);
        $delete = fn () => self::observer()->deleteQueue($queue);
        self::assertThrows(RefusedException::class, fn () => $this->consume($queue, $delete), $queue);
    }

    public function testAQueueDeletedDuringAnOutageIsAnException(): void
    {
        $proxy = new Proxy(self::broker()->port);
        $subscription = (new \VorpalBunny(self::url(via: $proxy)))->subscribe($queue = $this->queue());
        $proxy->now(Proxy::HOLD);
        self::observer()->deleteQueue($queue);
        $proxy->now(Proxy::RESET);
        $proxy->release();

        self::assertThrows(RefusedException::class, fn () => $subscription->next(self::PATIENCE), $queue);
    }
}
