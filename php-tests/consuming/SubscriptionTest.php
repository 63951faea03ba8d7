<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Consuming;

use PhpAmqpLib\Exception\AMQPProtocolChannelException;
use PhpAmqpLib\Message\AMQPMessage;
use PhpAmqpLib\Wire\AMQPTable;
use VorpalBunny\AuthenticationException;
use VorpalBunny\RefusedException;
use VorpalBunny\Tests\Rig\Gateway;
use VorpalBunny\Tests\Rig\Observer;
use VorpalBunny\Tests\Rig\Php;
use VorpalBunny\Tests\Rig\Route;
use VorpalBunny\Tests\Rig\Sandbox;
use VorpalBunny\Tests\Rig\Wait;
use VorpalBunny\UnavailableException;

final class SubscriptionTest extends ConsumingTestCase
{
    /** @dataProvider queueTypes */
    public function testDeliversBodiesExactlyAndInOrder(array $type): void
    {
        $bodies = ['first', '', "\0\xff\xce", random_bytes(3 << 20), ...self::numbers(1, 30)];
        $subscription = $this->vb->subscribe($queue = $this->queueOf($bodies, $type));

        foreach ($bodies as $index => $body) {
            $delivery = $subscription->next(self::PATIENCE);
            self::assertTrue($body === $delivery->body, "Message $index");
            $delivery->ack();
        }
        self::assertSame($queue, $subscription->queue);
        $subscription->close();
        self::assertLeft([], $queue);
    }

    public function testShowsEveryProperty(): void
    {
        $properties = [
            'content_type' => 'text/plain',
            'content_encoding' => 'gzip',
            'delivery_mode' => 2,
            'priority' => 4,
            'correlation_id' => 'question',
            'reply_to' => 'answers',
            'expiration' => '60000',
            'message_id' => 'id-1',
            'timestamp' => 1_300_000_000,
            'type' => 'greeting',
            'app_id' => 'tests',
        ];
        $headers = ['tenant' => 7];
        self::observer()->bind($queue = $this->queue(), 'amq.direct', $key = self::name('key'));
        $others = ['user_id' => 'guest', 'application_headers' => new AMQPTable($headers)];
        self::observer()->publish($key, [new AMQPMessage('body', $properties + $others)], 'amq.direct');

        $delivery = $this->vb->subscribe($queue)->next(self::PATIENCE);

        self::assertEquals($properties + ['headers' => $headers], $delivery->properties);
        self::assertSame(['amq.direct', $key], [$delivery->exchange, $delivery->routing_key]);
        self::assertSame([$headers, 'guest'], [$delivery->headers, $delivery->user_id]);
        self::assertSame([false, 1, null], [$delivery->redelivered, $delivery->attempt, $delivery->settlement()]);
    }

    public function testPropertiesAreSafeToPublishAsAnotherUser(): void
    {
        [$queue, $copied, $forwarded] = [$this->queue(), $this->queue(), $this->queue()];
        $headers = new AMQPTable(['CC' => [$copied], 'kept' => 'yes']);
        $properties = ['user_id' => 'guest', 'cluster_id' => 'old', 'application_headers' => $headers];
        self::observer()->publish($queue, [new AMQPMessage('body', $properties)]);

        $delivery = $this->vb->subscribe($queue)->next(self::PATIENCE);
        (new \VorpalBunny(self::url(user: self::user())))->publish('', $forwarded, 'forwarded', $delivery->properties);

        self::assertSame(['kept' => 'yes'], Observer::headers(self::observer()->only($forwarded)));
        self::assertQueueHolds(['body'], $copied);
    }

    public function testNextWaitsForItsTimeoutAndZeroDoesNotWait(): void
    {
        $subscription = $this->vb->subscribe($queue = $this->queue());

        self::assertNull(self::assertTakes(0, 0.2, fn () => $subscription->next(0)));
        self::assertNull(self::assertTakes(0.3, 0.9, fn () => $subscription->next(timeout: 0.3)));
        self::observer()->publish($queue, ['polled']);
        self::assertSame('polled', Wait::until(fn () => $subscription->next(0), 'the message')->body);
    }

    public function testZeroTakesAMessageThatNeedsManyReads(): void
    {
        $subscription = $this->vb->subscribe($this->queueOf([str_repeat('x', 1 << 20)]));
        sleep(1);

        self::assertSame(1 << 20, strlen($subscription->next(0)->body ?? ''));
    }

    public function testNextWithoutATimeoutOutwaitsTheCallTimeout(): void
    {
        $worker = self::worker($queue = $this->queue(), 'echo $vb->subscribe($queue)->next()->body;', [
            'url' => self::url() . '?call_timeout=1',
        ]);
        self::waitForConsumers($queue, 1);
        usleep(1_500_000);
        self::observer()->publish($queue, ['late']);

        self::assertEndsCleanly($worker);
        self::assertSame('late', $worker->output());
    }

    public function testPrefetchBoundsWhatIsHeld(): void
    {
        foreach ([10 => [], 3 => ['prefetch' => 3]] as $held => $arguments) {
            $subscription = $this->vb->subscribe($queue = $this->queueOf(self::numbers(1, 20)), ...$arguments);
            $deliveries = array_map(fn () => $subscription->next(self::PATIENCE), range(1, $held));

            self::assertNull($subscription->next(0.2));
            self::assertSame(20 - $held, self::observer()->count($queue));
            $deliveries[0]->ack();
            self::assertSame((string) ($held + 1), $subscription->next(self::PATIENCE)->body);
        }
    }

    /** @dataProvider queueTypes */
    public function testCloseReturnsOnlyUnsettledDeliveries(array $type): void
    {
        $subscription = $this->vb->subscribe($queue = $this->queueOf(['held', 'acked', 'unread'], $type));
        $held = $subscription->next(self::PATIENCE);
        $subscription->next(self::PATIENCE)->ack();
        $subscription->close();
        $subscription->close();
        $held->ack();
        $held->ack();

        self::assertSame('requeued', $held->settlement());
        self::assertNull(self::assertTakes(0, 0.5, fn () => $subscription->next(self::PATIENCE)));
        self::assertLeft([$held->body, 'unread'], $queue);
    }

    public function testDestroyingItReturnsDeliveriesThatAreStillReferenced(): void
    {
        $subscription = $this->vb->subscribe($queue = $this->queueOf(['held']));
        $held = $subscription->next(self::PATIENCE);
        unset($subscription);

        self::assertThrows(\LogicException::class, $held->ack(...), 'subscription');
        self::assertNull($held->settlement());
        self::assertLeft([$held->body], $queue);
    }

    public function testItOutlivesTheObjectThatMadeIt(): void
    {
        $subscription = (new \VorpalBunny(self::url()))->subscribe($this->queueOf(['one']));

        self::assertSame('one', $subscription->next(self::PATIENCE)->body);
    }

    /** @dataProvider queueTypes */
    public function testRejectRequeuesOrFollowsTheQueuesRules(array $type): void
    {
        $rules = ['x-dead-letter-exchange' => '', 'x-dead-letter-routing-key' => $rejected = $this->queue()];
        $subscription = $this->vb->subscribe($queue = $this->queueOf(['one'], $type + $rules));
        $subscription->next(self::PATIENCE)->reject(true);
        $again = $subscription->next(self::PATIENCE);
        $again->reject(false);

        self::assertSame(['one', true, 'rejected'], [$again->body, $again->redelivered, $again->settlement()]);
        self::assertLeft(['one'], $rejected);
        self::assertDead([], $queue);
    }

    public function testAnEmptyNameMakesAPrivateTemporaryQueue(): void
    {
        [$subscription, $other] = [$this->vb->subscribe(), $this->vb->subscribe('')];
        $look = fn () => self::assertThrows(
            AMQPProtocolChannelException::class,
            fn () => self::observer()->count($subscription->queue),
        )->getCode();
        self::observer()->publish($subscription->queue, ['mine']);

        self::assertSame('mine', $subscription->next(self::PATIENCE)->body);
        self::assertNull($other->next(0.1));
        self::assertSame(405, $look());
        self::assertThrows(\Error::class, fn () => $subscription->queue = 'another', 'queue');
        $subscription->close();
        Wait::until(fn () => $look() === 404, 'the queue to go');
    }

    public function testBindTakesKeysAndArguments(): void
    {
        $subscription = $this->vb->subscribe();
        $subscription->bind('amq.topic', 'bird.*');
        $subscription->bind('amq.headers', arguments: ['x-match' => 'all', 'kind' => 'jubjub']);
        $kind = fn (string $kind) => new AMQPMessage($kind, ['application_headers' => new AMQPTable(compact('kind'))]);

        self::observer()->publish('beast.big', ['beast'], 'amq.topic');
        self::observer()->publish('bird.big', ['bird'], 'amq.topic');
        self::observer()->publish('', [$kind('tove'), $kind('jubjub')], 'amq.headers');

        self::assertSame('bird', $subscription->next(self::PATIENCE)->body);
        self::assertSame('jubjub', $subscription->next(self::PATIENCE)->body);
    }

    public function testARefusedBindingDisturbsNoDelivery(): void
    {
        $subscription = $this->vb->subscribe($queue = $this->queueOf(['held']));
        $held = $subscription->next(self::PATIENCE);

        $refusal = self::assertThrows(RefusedException::class, fn () => $subscription->bind('nowhere'), 'nowhere');
        $held->ack();
        self::observer()->publish($queue, ['later']);

        self::assertSame(404, $refusal->getCode());
        self::assertSame('later', $subscription->next(self::PATIENCE)->body);
    }

    public function testArgumentsReachTheConsumer(): void
    {
        $stream = $this->queueOf(['0', '1', '2'], ['x-queue-type' => 'stream']);
        $subscription = $this->vb->subscribe($stream, arguments: ['x-stream-offset' => 1]);
        $delivery = $subscription->next(self::PATIENCE);

        self::assertSame('1', $delivery->body);
        self::assertArrayNotHasKey('x-stream-offset', $delivery->properties['headers'] ?? []);
    }

    public function testEachHasAConnectionOfItsOwnWithAHeartbeat(): void
    {
        $url = self::url(user: $user = self::user());
        $subscriptions = [
            (new \VorpalBunny($url))->subscribe(),
            (new \VorpalBunny($url, options: ['heartbeat' => 7, 'connection_name' => 'mailer']))->subscribe(),
        ];
        $connections = fn () => self::broker()->admin()->connections($user);

        self::assertEqualsCanonicalizing([30, 7], array_column($connections(), 'heartbeat'));
        self::assertStringContainsString('mailer', array_column($connections(), 'name', 'heartbeat')[7]);
        array_map(fn ($subscription) => $subscription->close(), $subscriptions);
        Wait::until(fn () => !$connections(), 'the connections to close');
    }

    public function testAHostAloneMeansAmqpEvenBesideAGateway(): void
    {
        $gateway = new Gateway(port: 15670);

        self::assertSame(['jsonrpc', 'one'], Php::evaluate(<<<'PHP'
            $vb = new VorpalBunny('localhost');
            $vb->publish('', $queue, 'one');
            return [VorpalBunny::sessions()[0]['transport'], $vb->subscribe($queue)->next(15)->body];
            PHP, ['queue' => $this->queue()]));
        $gateway->stop();
    }

    public function testAJsonRpcAddressIsToldToUseAmqp(): void
    {
        $this->vb = new \VorpalBunny(self::url(Route::Gateway));

        self::assertThrows(\InvalidArgumentException::class, $this->vb->subscribe(...), 'AMQP');
        self::assertThrows(\InvalidArgumentException::class, fn () => $this->consume($this->queue()), 'AMQP');
    }

    public function testAFirstFailureIsThrownAtOnce(): void
    {
        $missing = self::name('missing');
        $failures = [
            [self::url(), RefusedException::class, $missing],
            [Route::Amqp->url(self::broker()->port, 'guest', 'wrong'), AuthenticationException::class, 'guest'],
            [Route::Amqp->url($port = Sandbox::freePort()), UnavailableException::class, (string) $port],
        ];
        foreach ($failures as [$url, $class, $cause]) {
            $this->vb = new \VorpalBunny($url);
            self::assertThrows($class, fn () => $this->vb->subscribe($missing), $cause);
            // A worker waits for a broker that is away.
            if ($class !== UnavailableException::class) {
                self::assertThrows($class, fn () => $this->consume($missing), $cause);
            }
        }
    }
}
