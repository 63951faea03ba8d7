<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Publishing;

use VorpalBunny;
use VorpalBunny\{RefusedException, UnroutableException};
use VorpalBunny\Tests\Rig\{BrokerTestCase, Route};

final class TopologyTest extends BrokerTestCase
{
    public static function bindings(): iterable
    {
        $messages = [['a.b', ['n' => 1, 'colour' => 'red']], ['a.c', ['n' => 1]], ['z', ['n' => '1']]];
        return self::onEachRoute([
            'direct' => ['direct', 'a.c', [], $messages, ['a.c']],
            'fanout' => ['fanout', '', [], $messages, ['a.b', 'a.c', 'z']],
            'topic' => ['topic', 'a.*', [], $messages, ['a.b', 'a.c']],
            'all headers' => ['headers', '', ['x-match' => 'all', 'n' => 1, 'colour' => 'red'], $messages, ['a.b']],
            'any header' => [
                'headers',
                '',
                ['x-match' => 'any', 'n' => 1, 'colour' => 'red'],
                $messages,
                ['a.b', 'a.c'],
            ],
        ]);
    }

    /** @dataProvider bindings */
    public function testRouting(Route $route, string $type, string $key, array $table, array $sent, array $routed): void
    {
        [$bunny, $exchange, $queue] = [new VorpalBunny(self::url($route)), self::name('exchange'), $this->queueName()];
        $publishAll = function () use ($bunny, $exchange, $sent): void {
            foreach ($sent as [$routingKey, $headers]) {
                $bunny->publish($exchange, $routingKey, $routingKey, ['headers' => $headers], mandatory: false);
            }
        };
        $bunny->declareExchange($exchange, $type);
        $bunny->declareQueue($queue);

        $bunny->bindQueue($queue, $exchange, $key, $table);
        $publishAll();
        self::assertQueueHolds($routed, $queue);

        $bunny->unbindQueue($queue, $exchange, $key, $table);
        $publishAll();
        self::assertQueueHolds([], $queue);
    }

    /** @dataProvider routes */
    public function testExchangeToExchangeBinding(Route $route): void
    {
        [$bunny, $source, $destination] = [new VorpalBunny(self::url($route)), self::name('from'), self::name('to')];
        $bunny->declareExchange($source);
        $bunny->declareExchange($destination, 'fanout');
        $bunny->bindQueue($queue = $this->queue(), $destination);

        $bunny->bindExchange($destination, $source, 'key');
        $bunny->publish($source, 'key', 'forwarded');
        $bunny->unbindExchange($destination, $source, 'key');

        self::assertThrows(UnroutableException::class, fn () => $bunny->publish($source, 'key', 'x'));
        self::assertQueueHolds(['forwarded'], $queue);
    }

    /** @dataProvider routes */
    public function testExchangeFlagsAndArguments(Route $route): void
    {
        [$bunny, $exchange, $queue] = [new VorpalBunny(self::url($route)), self::name('exchange'), $this->queue()];
        self::observer()->declareExchange($fallback = self::name('fallback'), 'fanout');
        self::observer()->bind($queue, $fallback);

        $bunny->declareExchange($exchange, durable: false, arguments: ['alternate-exchange' => $fallback]);
        $bunny->publish($exchange, 'unbound', 'caught');
        self::assertQueueHolds(['caught'], $queue);
        self::assertThrows(RefusedException::class, fn () => $bunny->declareExchange($exchange), 'durable');

        $bunny->deleteExchange($exchange);
        $bunny->declareExchange($exchange, auto_delete: true);
        self::assertThrows(RefusedException::class, fn () => $bunny->declareExchange($exchange), 'auto_delete');
    }

    public static function queueTypes(): iterable
    {
        return self::onEachRoute(['classic' => ['classic'], 'quorum' => ['quorum'], 'stream' => ['stream']]);
    }

    /** @dataProvider queueTypes */
    public function testQueueTypeAndArguments(Route $route, string $type): void
    {
        [$bunny, $queue] = [new VorpalBunny(self::url($route), call_timeout: 30), $this->queueName()];

        $bunny->declareQueue($queue, $type, arguments: ['x-max-length-bytes' => 1 << 40]);
        $bunny->declareQueue($queue, $type, arguments: ['x-max-length-bytes' => 1 << 40]);

        $expected = ['x-queue-type' => $type, 'x-max-length-bytes' => 1 << 40];
        self::assertEquals($expected, self::broker()->admin()->queueArguments($queue));
        self::assertTrue($bunny->publish('', $queue, 'x'));
    }

    /** @dataProvider routes */
    public function testInspectPurgeAndDelete(Route $route): void
    {
        [$bunny, $queue] = [new VorpalBunny(self::url($route)), $this->queue()];

        self::observer()->onChannel(function ($channel) use ($bunny, $queue): void {
            $channel->basic_consume($queue);
            self::assertSame(['messages' => 0, 'consumers' => 1], $bunny->inspectQueue($queue));
        });
        self::observer()->publish($queue, ['a', 'b', 'c']);
        self::assertSame(['messages' => 3, 'consumers' => 0], $bunny->inspectQueue($queue));
        self::assertSame(3, $bunny->purgeQueue($queue));

        self::observer()->publish($queue, ['d', 'e']);
        self::assertSame(2, $bunny->deleteQueue($queue));
        self::assertNull($bunny->inspectQueue($queue));
        self::assertSame(0, $bunny->deleteQueue($queue));
    }

    public static function refusedCalls(): iterable
    {
        return self::onEachRoute([
            'not durable' => [fn ($bunny, $queue) => $bunny->declareQueue($queue, durable: false), 406, 'durable'],
            'auto-delete' => [
                fn ($bunny, $queue) => $bunny->declareQueue($queue, auto_delete: true),
                406,
                'auto_delete',
            ],
            'missing exchange' => [fn ($bunny, $queue) => $bunny->bindQueue($queue, 'no-such'), 404, 'no-such'],
            'missing queue' => [fn ($bunny) => $bunny->purgeQueue('no-such'), 404, 'no-such'],
            'reserved name' => [fn ($bunny) => $bunny->declareExchange('amq.mine'), 403, 'amq.mine'],
            // RabbitMQ 3 closes the whole connection for this one, with 503.
            'unknown type' => [fn ($bunny) => $bunny->declareExchange('typo', 'topik'), null, 'topik'],
        ]);
    }

    /** @dataProvider refusedCalls */
    public function testRefusalLeavesTheSessionUsable(Route $route, callable $call, ?int $code, string $cause): void
    {
        [$bunny, $queue] = [new VorpalBunny(self::url($route)), $this->queue()];
        $bunny->publish('', $queue, 'before');

        $refusal = self::assertThrows(RefusedException::class, fn () => $call($bunny, $queue), $cause);

        self::assertContains($refusal->getCode(), $code ? [$code] : [406, 503]);
        $bunny->publish('', $queue, 'after');
        self::assertSame(2, $bunny->inspectQueue($queue)['messages']);
    }
}
