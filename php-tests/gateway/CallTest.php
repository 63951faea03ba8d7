<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Gateway;

use VorpalBunny;
use VorpalBunny\RefusedException;
use VorpalBunny\Tests\Rig\{Broker, Gateway, Proxy, Sandbox, Wait};

/** Topology calls on the shared connection. */
final class CallTest extends GatewayTestCase
{
    public static function removals(): array
    {
        return [
            ['queue.purge', [false], Proxy::method(50, 31)],
            ['queue.delete', [false, false, false], Proxy::method(50, 41)],
            ['exchange.delete', [false, false], Proxy::method(40, 21)],
        ];
    }

    /** @dataProvider removals */
    public function testARemovalWhoseAnswerIsLostIsNotRepeated(string $method, array $flags, string $answer): void
    {
        [$toBroker, $name] = [new Proxy(5672), $this->queue()];
        $client = self::session($gateway = new Gateway("amqp://127.0.0.1:$toBroker->port"));
        $toBroker->at(Proxy::DOWN, $answer, Proxy::HOLD);
        $client->send(RpcClient::request('call', [$method, [0, $name, ...$flags]]));
        Wait::until($toBroker->triggered(...), 'the answer');
        self::observer()->declareQueue($name);
        self::observer()->declareExchange($name);
        self::observer()->bind($name, $name);
        self::observer()->publish('', ['newer'], $name);

        $toBroker->now(Proxy::RESET, Proxy::UP);

        self::assertError(504, $client->response()->json());
        self::assertConfirmed($client->publish('', 'newest', $name));
        self::assertQueueHolds(['newer', 'newest'], $name);
    }

    /** @group rabbitmq-4 */
    public function testADeniedTransientQueueLeavesTheSharedConnectionUp(): void
    {
        $denial = 'deprecated_features.permit.transient_nonexcl_queues = false';
        $broker = (new Broker(Sandbox::freePort(), $denial))->start();
        try {
            $gateway = new Gateway("amqp://127.0.0.1:$broker->port");
            $declare = fn () => (new VorpalBunny($gateway->url(), call_timeout: 10))->declareQueue('q', durable: false);

            foreach (range(1, 3) as $ignored) {
                self::assertSame(541, self::assertThrows(RefusedException::class, $declare, 'transient')->getCode());
            }

            self::assertStringNotContainsString('connection lost', $gateway->process->errors());
        } finally {
            $broker->stop(SIGKILL);
        }
    }

    public function testOnlyTheFirstExchangeOfAPluginsTypeIsTriedOnAConnectionOfItsOwn(): void
    {
        $toBroker = new Proxy(5672);
        $bunny = new VorpalBunny(($gateway = new Gateway("amqp://127.0.0.1:$toBroker->port"))->url());

        self::assertThrows(RefusedException::class, fn () => $bunny->declareExchange('x', 'x-unheard-of'), 'type');
        self::assertSame(2, $toBroker->accepted());
        self::assertStringNotContainsString('connection lost', $gateway->process->errors());

        self::broker()->evaluate('rabbit_registry:register(exchange, <<"x-plugged-in">>, rabbit_exchange_type_fanout)');
        array_map(fn () => $bunny->declareExchange(self::name('exchange'), 'x-plugged-in'), range(1, 5));
        self::assertSame(3, $toBroker->accepted());
    }
}
