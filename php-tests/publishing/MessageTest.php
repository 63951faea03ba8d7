<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Publishing;

use PhpAmqpLib\Channel\AMQPChannel;
use PhpAmqpLib\Message\AMQPMessage;
use VorpalBunny;
use VorpalBunny\Tests\Rig\{Broker, BrokerTestCase, Observer, Route, Wait};

/** What is published is what arrives. */
final class MessageTest extends BrokerTestCase
{
    public static function bodies(): iterable
    {
        return self::onEachRoute([
            'text' => ['Hello World!', 1],
            'empty' => ['', 1],
            'JSON escapes' => ["\"\\/\u{e9}\u{1F600}\u{2028}\0\r\n", 1],
            'every byte' => [implode(array_map(chr(...), range(0, 255))), 1],
            'one full frame' => ["\xCE", 131_064],
            'a byte more than a frame' => ["\xCE", 131_065],
            'as large as the broker takes' => ["large\xFF\xFE\0", Broker::MAX_MESSAGE_SIZE / 8],
        ]);
    }

    /** @dataProvider bodies */
    public function testBodyArrivesExactly(Route $route, string $part, int $times): void
    {
        $body = str_repeat($part, $times);
        $bunny = new VorpalBunny(self::url($route), call_timeout: 30);

        self::assertTrue($bunny->publish('', $queue = $this->queue(), $body));

        self::assertSame(md5($body), md5(self::observer()->only($queue)->getBody()));
    }

    /** @dataProvider routes */
    public function testADateBefore1970ComesBackAsItself(Route $route): void
    {
        [$queue, $landing] = [$this->queue(), new \DateTimeImmutable('1969-07-20 20:17 UTC')];

        (new VorpalBunny(self::url($route)))
            ->publish('', $queue, 'x', ['timestamp' => $landing, 'headers' => ['at' => $landing]]);

        $delivery = (new VorpalBunny(self::url()))->subscribe($queue)->next(15);
        self::assertEquals($landing, $delivery->headers['at']);
        self::assertSame($landing->getTimestamp(), $delivery->properties['timestamp']);
    }

    /** @dataProvider routes */
    public function testDefaultsArePersistentWithAUniqueIdAndTheTime(Route $route): void
    {
        [$bunny, $queue, $before] = [new VorpalBunny(self::url($route)), $this->queue(), time()];

        $bunny->publish('', $queue, 'none given');
        $bunny->publish(
            '',
            $queue,
            'nulls',
            array_fill_keys(['message_id', 'delivery_mode', 'timestamp', 'type'], null),
        );

        [$first, $second] = self::observer()->drain($queue);
        self::assertNotSame($first->get('message_id'), $second->get('message_id'));
        foreach ([$first->get_properties(), $second->get_properties()] as $properties) {
            self::assertSame(['delivery_mode', 'message_id', 'timestamp'], array_keys($properties));
            self::assertSame(2, $properties['delivery_mode']);
            self::assertContains((int) $properties['timestamp'], range($before, time()));
        }
    }

    /** @dataProvider routes */
    public function testEveryPropertyArrivesInItsPlace(Route $route): void
    {
        $properties = [
            'content_type' => 'text/plain', 'content_encoding' => 'utf-8', 'delivery_mode' => 1, 'priority' => 5,
            'correlation_id' => "binary\xFF\0", 'reply_to' => 'replies', 'expiration' => '60000', 'message_id' => 'm-1',
            'timestamp' => 1_700_000_000, 'type' => 'grüße', 'user_id' => 'guest', 'app_id' => str_repeat('a', 255),
        ];

        self::assertEquals($properties, $this->send($route, $properties)->get_properties());
    }

    /** @dataProvider routes */
    public function testOtherSpellingsOfProperties(Route $route): void
    {
        $message = $this->send($route, ['encoding' => 'gzip', 'expiration' => 60_000]);

        self::assertSame(['gzip', '60000'], [$message->get('content_encoding'), $message->get('expiration')]);
    }

    /** @dataProvider routes */
    public function testEveryHeaderTypeArrivesExactly(Route $route): void
    {
        $headers = [
            'null' => null, 'true' => true, 'false' => false,
            'zero' => 0, 'negative' => -7, '2^31' => 1 << 31, 'max' => PHP_INT_MAX, 'min' => PHP_INT_MIN,
            'float' => 0.1, 'whole float' => 2.0, 'huge float' => 1e300,
            'string' => 'text', 'digits' => '12', 'empty' => '', 'binary' => "\xFF\0\xFE",
            'list' => [1, 'two', null, [3.5]], 'map' => ['a' => ['b' => true]], 'sparse' => [5 => 'x'], 'none' => [],
            'grüße' => 1, "name\xFF" => 2, 42 => 'a name that PHP made an int',
        ];

        $arrived = Observer::headers($this->send($route, ['headers' => $headers]));

        ksort($headers, SORT_STRING);
        ksort($arrived, SORT_STRING);
        self::assertSame($headers, $arrived);
    }

    /** @dataProvider routes */
    public function testDatesBecomeTimestamps(Route $route): void
    {
        $dates = [new \DateTimeImmutable('2023-11-14 23:13:20 +01:00'), new \DateTime('@1700000000')];

        $arrived = Observer::headers($this->send($route, ['headers' => ['dates' => $dates]]))['dates'];

        self::assertSame([1_700_000_000, 1_700_000_000], array_map(date_timestamp_get(...), $arrived));
    }

    /** @dataProvider routes */
    public function testReferencesInPropertiesAreFollowed(Route $route): void
    {
        [$type, $value] = ['by reference', [1]];
        $headers = ['once' => &$value, 'twice' => &$value];

        $message = $this->send($route, ['type' => &$type, 'headers' => &$headers]);

        self::assertSame($type, $message->get('type'));
        self::assertSame(['once' => [1], 'twice' => [1]], Observer::headers($message));
    }

    /** @dataProvider routes */
    public function testHeadersAtTheLimitsArrive(Route $route): void
    {
        $deep = array_reduce(range(1, 31), fn (mixed $inner) => ['in' => $inner], 'core');
        $headers = ['deep' => $deep, 'large' => str_repeat('h', 100_000)];

        self::assertSame($headers, Observer::headers($this->send($route, ['headers' => $headers])));
    }

    /** @dataProvider routes */
    public function testRoutingKeyMayBeAny255Bytes(Route $route): void
    {
        self::observer()->declareExchange($exchange = self::name('exchange'), 'fanout');
        self::observer()->bind($queue = $this->queue(), $exchange);

        (new VorpalBunny(self::url($route)))->publish($exchange, $key = str_pad("\"\0\xFF", 255, 'k'), 'x');

        self::assertSame($key, self::observer()->only($queue)->getRoutingKey());
    }

    /** @dataProvider routes */
    public function testCcAndBccRouteCopies(Route $route): void
    {
        [$copy, $blindCopy] = [$this->queue(), $this->queue()];

        $this->send($route, ['headers' => ['CC' => [$copy], 'BCC' => [$blindCopy]]]);

        self::assertQueueHolds(['body'], $copy);
        self::assertQueueHolds(['body'], $blindCopy);
    }

    /** @dataProvider routes */
    public function testAReplyToADirectReplyAddressArrivesAndIsNotReportedAsUnroutable(Route $route): void
    {
        [$bunny, $queue] = [new VorpalBunny(self::url($route)), $this->queue()];

        self::observer()->onChannel(function (AMQPChannel $channel) use ($bunny, $queue, &$reply): void {
            $channel->basic_consume('amq.rabbitmq.reply-to', no_ack: true, callback: function ($message) use (&$reply) {
                $reply = $message->getBody();
            });
            $channel->basic_publish(new AMQPMessage('', ['reply_to' => 'amq.rabbitmq.reply-to']), '', $queue);
            $request = Wait::until(fn () => $channel->basic_get($queue, true), 'the request');
            $bunny->publish('', $request->get('reply_to'), 'answer');
            $channel->wait(timeout: 15);
        });

        self::assertSame('answer', $reply);
    }

    public function testMessagesSurviveABrokerRestart(): void
    {
        $queue = $this->queueName();
        foreach (Route::cases() as $route) {
            $bunny = new VorpalBunny(self::url($route, self::user()));
            $bunny->declareQueue($queue);
            $bunny->publish('', $queue, $route->name);
            $bunny->publish('', $queue, 'transient', ['delivery_mode' => 1]);
        }

        self::broker()->restart();

        self::assertQueueHolds(['Amqp', 'Gateway'], $queue);
    }

    private function send(Route $route, array $properties): \PhpAmqpLib\Message\AMQPMessage
    {
        (new VorpalBunny(self::url($route)))->publish('', $queue = $this->queue(), 'body', $properties);
        return self::observer()->only($queue);
    }
}
