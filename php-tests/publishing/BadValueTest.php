<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Publishing;

use VorpalBunny;
use VorpalBunny\Tests\Rig\{BrokerTestCase, Route};

/** A bad value or a wrong type is named, nothing is sent, and the session goes on. */
final class BadValueTest extends BrokerTestCase
{
    private const VALUE = \InvalidArgumentException::class;
    private const TYPE = \TypeError::class;

    public static function badProperties(): iterable
    {
        $tooDeep = array_reduce(range(1, 34), fn (mixed $inner) => [$inner], 'core');
        return self::onEachRoute([
            'unknown name' => [['content-type' => 'text/plain'], self::VALUE, 'content-type'],
            'no name' => [['text/plain'], self::VALUE, 'properties'],
            'priority 256' => [['priority' => 256], self::VALUE, 'priority'],
            'priority -1' => [['priority' => -1], self::VALUE, 'priority'],
            'delivery mode 3' => [['delivery_mode' => 3], self::VALUE, 'delivery_mode'],
            'negative expiration' => [['expiration' => -1], self::VALUE, 'expiration'],
            'expiration in words' => [['expiration' => 'soon'], self::VALUE, 'expiration'],
            'expiration beyond the broker\'s range' => [['expiration' => PHP_INT_MAX], self::VALUE, 'expiration'],
            'long message id' => [['message_id' => str_repeat('m', 256)], self::VALUE, 'message_id'],
            'long header name' => [['headers' => [str_repeat('h', 256) => 1]], self::VALUE, '255'],
            '200 KB header' => [['headers' => ['big' => str_repeat('h', 200_000)]], self::VALUE, 'frame'],
            'deep headers' => [['headers' => ['deep' => $tooDeep]], self::VALUE, '32'],
            'infinity' => [['headers' => ['h' => INF]], self::VALUE, 'finite'],
            'CC that is no list' => [['headers' => ['CC' => 'queue']], self::VALUE, 'CC'],
            'BCC that is no list' => [['headers' => ['BCC' => 1]], self::VALUE, 'BCC'],
            'int for a string, with strict types' => [['message_id' => 42], self::TYPE, 'message_id'],
            'string for an int, with strict types' => [['priority' => '5'], self::TYPE, 'priority'],
            'array for a string' => [['content_type' => []], self::TYPE, 'content_type'],
            'array for a number' => [['priority' => []], self::TYPE, 'priority'],
            'string for the headers' => [['headers' => 'a: b'], self::TYPE, 'headers'],
            'object in a header' => [['headers' => ['thing' => new \stdClass()]], self::TYPE, 'stdClass'],
        ]);
    }

    /** @dataProvider badProperties */
    public function testBadProperty(Route $route, array $properties, string $class, string $cause): void
    {
        $this->assertRefused($route, ['properties' => $properties], $class, $cause);
    }

    /** @dataProvider routes */
    public function testRecursiveHeaders(Route $route): void
    {
        $headers = [];
        $headers['left'] = &$headers;
        $headers['right'] = &$headers;

        $this->assertRefused($route, ['properties' => ['headers' => $headers]], self::VALUE, '32');
    }

    /** @dataProvider routes */
    public function testHeadersThatShareABillionValues(Route $route): void
    {
        $shared = array_reduce(range(1, 30), fn (mixed $inner) => [$inner, $inner], 'leaf');

        self::assertTakes(0, 5, function () use ($route, $shared): void {
            $this->assertRefused($route, ['properties' => ['headers' => ['a' => $shared]]], self::VALUE, 'frame');
        });
    }

    /** @dataProvider routes */
    public function testLongNames(Route $route): void
    {
        $this->assertRefused($route, ['exchange' => str_repeat('e', 256)], self::VALUE, 'exchange', '255');
        $this->assertRefused($route, ['routing_key' => str_repeat('é', 128)], self::VALUE, 'routing', '255');

        $bunny = new VorpalBunny(self::url($route));
        self::assertThrows(self::VALUE, fn () => $bunny->declareQueue(str_repeat('q', 256)), 'name', '255');
        self::assertThrows(self::VALUE, fn () => $bunny->bindQueue('q', str_repeat('e', 256)), 'exchange', '255');
    }

    /** @dataProvider routes */
    public function testBodyOver128Mebibytes(Route $route): void
    {
        $this->assertRefused($route, ['message' => str_repeat('x', (128 << 20) + 1)], self::VALUE, '128');
    }

    /** @dataProvider routes */
    public function testImmediate(Route $route): void
    {
        [$bunny, $queue] = [new VorpalBunny(self::url($route)), $this->queue()];

        self::assertThrows(self::VALUE, fn () => $bunny->publish('', $queue, 'x', immediate: true), 'immediate');

        self::assertQueueHolds([], $queue);
    }

    /** @dataProvider routes */
    public function testBadTopologyArguments(Route $route): void
    {
        [$bunny, $queue] = [new VorpalBunny(self::url($route)), $this->queueName()];

        self::assertThrows(self::VALUE, fn () => $bunny->declareQueue($queue, 'qourum'), 'type');
        self::assertThrows(self::TYPE, fn () => $bunny->declareQueue($queue, arguments: ['a' => STDIN]), 'arguments');
        $huge = ['a' => str_repeat('a', 200_000)];
        self::assertThrows(self::VALUE, fn () => $bunny->declareQueue($queue, arguments: $huge), 'frame');
        $inWords = ['x-message-ttl' => 'a minute'];
        self::assertThrows(self::VALUE, fn () => $bunny->declareQueue($queue, arguments: $inWords), 'x-message-ttl');
        $pair = ['format' => ['S', 'pdf']];
        self::assertThrows(self::VALUE, fn () => $bunny->bindQueue($queue, 'amq.match', '', $pair), 'php-amqplib');

        self::assertNull($bunny->inspectQueue($queue));
    }

    /** @dataProvider routes */
    public function testIntegerArgumentsMayBeStrings(Route $route): void
    {
        $given = ['x-expires' => 9e5, 'x-max-priority' => " 10\n", 'x-message-ttl' => '60000', 'x-own' => '5'];

        (new VorpalBunny(self::url($route)))->declareQueue($queue = $this->queueName(), arguments: $given);

        $meant = ['x-expires' => 900_000, 'x-max-priority' => 10, 'x-message-ttl' => 60_000, 'x-own' => '5'];
        self::assertSame($meant, array_intersect_key(self::broker()->admin()->queueArguments($queue), $given));
    }

    private function assertRefused(Route $route, array $arguments, string $class, string ...$cause): void
    {
        [$bunny, $queue] = [new VorpalBunny(self::url($route)), $this->queue()];
        $arguments += ['exchange' => '', 'routing_key' => $queue, 'message' => 'bad'];
        $bunny->publish('', $queue, 'before');

        self::assertThrows($class, fn () => $bunny->publish(...$arguments), ...$cause);
        self::assertThrows($class, fn () => $bunny->publishDeferred(...$arguments), ...$cause);

        self::assertSame(0, $bunny->flush());
        $bunny->publish('', $queue, 'after');
        self::assertQueueHolds(['before', 'after'], $queue);
    }
}
