<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Delay;

use PhpAmqpLib\Message\AMQPMessage;
use VorpalBunny\Delivery;
use VorpalBunny\Tests\Rig\{Observer, Route};

/** A delayed message arrives as it was published. */
final class ArrivalTest extends DelayTestCase
{
    private const SOON = ['delay' => 0.375];
    private const PROPERTIES = [
        'content_type' => 'text/plain',
        'delivery_mode' => 2,
        'priority' => 7,
        'correlation_id' => 'c',
        'reply_to' => 'r',
        'message_id' => 'm',
        'timestamp' => 1_300_000_000,
        'type' => 't',
        'app_id' => 'a',
    ];
    private const HEADERS = ['tags' => ['a', 1], 'tenant' => 'north'];

    /** @dataProvider routes */
    public function testForAnotherClient(Route $route): void
    {
        [$exchange, $queue] = $this->boundQueue('order.*');
        $properties = self::PROPERTIES + ['user_id' => 'guest'];

        $this->bunny($route)->publish($exchange, 'order.paid', $body = random_bytes(300_000), $properties
            + ['headers' => self::HEADERS, 'expiration' => 60_000] + self::SOON);

        [[$message]] = self::receive($queue);
        self::assertSame([$exchange, 'order.paid'], [$message->getExchange(), $message->getRoutingKey()]);
        self::assertSame(md5($body), md5($message->getBody()));
        self::assertEquals($properties, array_diff_key($message->get_properties(), ['application_headers' => 0]));
        self::assertEquals(self::HEADERS, self::ownHeaders($message));
        self::assertSame('60000', Observer::headers($message)['x-vorpal-delay-expiration']);
    }

    public function testAsADelivery(): void
    {
        $properties = self::PROPERTIES + ['headers' => self::HEADERS, 'expiration' => '60000'];

        $this->bunny()->publish('', $queue = $this->queue(), 'all', $properties + self::SOON);
        $this->bunny()->publish('', $queue, 'bare', ['delay' => 1]);

        $jobs = $this->bunny()->subscribe($queue);
        ($delivery = $jobs->next(15))->ack();
        self::assertSame(['', $queue, 1], [$delivery->exchange, $delivery->routing_key, $delivery->attempt]);
        self::assertEquals([$properties, self::HEADERS], [$delivery->properties, $delivery->headers]);
        self::assertSame(['delivery_mode', 'message_id', 'timestamp'], array_keys($jobs->next(15)->properties));
    }

    public function testThroughARetry(): void
    {
        [$exchange, $queue] = $this->boundQueue('key');
        $properties = ['headers' => self::HEADERS, 'expiration' => 60_000];
        $this->bunny()->publish($exchange, 'key', 'x', $properties + self::SOON);

        $seen = [];
        $this->bunny()->consume($queue, function (Delivery $job) use (&$seen): void {
            $seen[] = [$job->exchange, $job->routing_key, $job->properties['expiration'], $job->properties['headers']];
            $job->attempt > 1 || throw new \RuntimeException('not yet');
        }, retry: [1], limit: 2, seconds: 20, on_error: fn () => null);

        self::assertEquals(array_fill(0, 2, [$exchange, 'key', '60000', self::HEADERS]), $seen);
    }

    public function testADeathAfterItsArrivalStaysInTheHeaders(): void
    {
        $next = $this->queue();
        $expiring = ['x-message-ttl' => 0, 'x-dead-letter-exchange' => '', 'x-dead-letter-routing-key' => $next];

        $this->bunny()->publish('', $queue = $this->queue($expiring), 'x', self::SOON);

        $headers = $this->bunny()->subscribe($next)->next(15)->headers;
        self::assertSame([$queue], array_column($headers['x-death'], 'queue'));
        self::assertStringNotContainsString('delay', json_encode($headers));
    }

    /** @dataProvider routes */
    public function testCopiesGoToCcAndBccOnceAndOnTime(Route $route): void
    {
        [$to, $cc, $bcc] = [$this->queue(), $this->queue(), $this->queue()];
        $headers = ['CC' => [$cc], 'BCC' => [$bcc]];

        $this->bunny($route)->publish('', $to, self::dueIn(0.875), ['delay' => 0.875, 'headers' => $headers]);

        foreach ([$bcc, $cc, $to] as $queue) {
            self::assertOnTime($arrivals = self::receive($queue), 30);
            self::assertSame(['CC' => [$cc]], self::ownHeaders($arrivals[0][0]));
            self::assertSame($to, $arrivals[0][0]->getRoutingKey());
        }
        self::assertSame([0, 0, 0], array_map(self::observer()->count(...), [$to, $cc, $bcc]));
    }

    public function testEachKindOfExchangeAndLongNames(): void
    {
        foreach (['direct', 'fanout', 'headers'] as $type) {
            [$exchange, $queue] = $this->boundQueue($key = str_repeat('k', 255), $type);
            $this->bunny()->publish($exchange, $key, $type, self::SOON);
            self::assertArrive([$type], $queue);
        }
        foreach (['a', 'b'] as $end) {
            self::observer()->declareQueue($queue = str_repeat('é', 127) . $end);
            $this->bunny()->publish('', $queue, $end, self::SOON);
            self::assertArrive([$end], $queue);
            self::observer()->deleteQueue($queue);
        }
    }

    public function testAnotherConnectionsExclusiveQueue(): void
    {
        [$queue] = self::observer()->onChannel(fn ($channel) => $channel->queue_declare(exclusive: true));

        $this->bunny()->publish('', $queue, 'x', self::SOON);

        self::assertArrive(['x'], $queue);
    }

    public function testDelayedAgainWithTheHeadersThatItArrivedWith(): void
    {
        [$bunny, $queue] = [$this->bunny(), $this->queue()];
        $bunny->publish('', $queue, 'first', ['delay' => 1.875, 'headers' => self::HEADERS]);

        // Its old bits would make the first of these wait for 1.875 s, and RabbitMQ 3 would see a cycle in x-death.
        foreach ([0.125, 0.375] as $delay) {
            $headers = Observer::headers(($arrivals ??= self::receive($queue))[0][0]);
            $bunny->publish('', $queue, self::dueIn($delay), compact('delay', 'headers'));

            self::assertOnTime($arrivals = self::receive($queue));
            self::assertEquals(self::HEADERS, self::ownHeaders($arrivals[0][0]));
        }
    }

    public function testAMessageThatOnceExpiredFromItsDestinationKeepsThatHistory(): void
    {
        $queue = $this->queue();
        $headers = ['x-death' => [['count' => 1, 'queue' => $queue, 'reason' => 'expired']]];

        $this->bunny()->publish('', $queue, 'x', compact('headers') + self::SOON);

        self::assertEquals($headers, $this->bunny()->subscribe($queue)->next(15)?->headers);
    }

    private static function ownHeaders(AMQPMessage $message): array
    {
        $isOwn = fn (string $name) => !preg_match('/^x-(vorpal-delay-|(first-|last-)?death)/', $name);
        return array_filter(Observer::headers($message), $isOwn, ARRAY_FILTER_USE_KEY);
    }
}
