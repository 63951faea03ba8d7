<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Gateway;

use VorpalBunny\Tests\Rig\{Gateway, Memory, Wait};

/**
 * Each gets a quick, clear error, and disturbs no other session.
 *
 * @group one-stack
 */
final class BadRequestTest extends GatewayTestCase
{
    public static function malformedRequests(): array
    {
        $publish = fn (mixed ...$parameters) => [RpcClient::request('cast', ['basic.publish', ...$parameters])];
        $property = fn (int $at, mixed $value) => [RpcClient::publishRequest('key', 'x', properties: [$at => $value])];
        [$arguments, $properties] = [[0, '', 'key', false, false], array_fill(0, 14, null)];
        $lists = fn (int $depth) => str_repeat('[', $depth) . str_repeat(']', $depth);
        $nested = fn (int $depth) => str_replace('"core"', $lists($depth), $property(2, ['h' => 'core']));
        return [
            'nothing' => [''],
            'cut off' => ['{"version":'],
            'not UTF-8' => ["{\"method\":\"\xFF\"}"],
            'no object' => ['42'],
            'no method' => ['{"version":"1.1","id":1,"params":[]}'],
            'no parameters' => [RpcClient::request('cast', [])],
            'headers 40 deep' => $nested(40),
            'headers 100,000 deep' => $nested(100_000),
            '13 properties' => $publish($arguments, 'x', array_slice($properties, 1)),
            'too few arguments' => $publish([0, ''], 'x', $properties),
            'a number for the exchange' => $publish([0, 1, 'key', false, false], 'x', $properties),
            'a list for the body' => $publish($arguments, [1], $properties),
            'a long routing key' => [RpcClient::publishRequest(str_repeat('k', 256), 'x')],
            'priority 256' => $property(4, 256),
            'expiration in words' => $property(7, 'soon'),
            'CC that is no list' => $property(2, ['CC' => 'queue']),
            'a 200 KB header' => $property(2, ['h' => str_repeat('h', 200_000)]),
            'a call with too few arguments' => [RpcClient::request('call', ['queue.declare', [0]])],
        ];
    }

    /** @dataProvider malformedRequests */
    public function testMalformedRequest(string $request): void
    {
        [$client, $queue] = [self::session(), $this->queue()];

        self::assertError(400, self::assertTakes(0, 2, fn () => $client->post($request)->json()));

        self::assertConfirmed($client->publish($queue));
    }

    public function testALineBreakInADeclaredNameIsRefused(): void
    {
        [$client, $name] = [self::session(), $this->queueName()];
        $flags = [false, true, false, false, false, new \stdClass()];

        self::assertError(400, $client->invoke('call', 'queue.declare', [0, "$name\n", ...$flags]), 'line break');
        $exchange = [0, "\r$name", 'direct', ...$flags];
        self::assertError(400, $client->invoke('call', 'exchange.declare', $exchange), 'line break');

        // The broker would have dropped the line break, and declared these.
        self::assertError(422, $client->publish($name), 'NO_ROUTE');
        self::assertError(422, $client->publish('', exchange: $name), 'NOT_FOUND');
    }

    public function testWhatIsNotHttpIsTurnedAway(): void
    {
        $client = new RpcClient(self::gateway()->port);

        $client->write("AMQP\0\0\x09\x01");

        self::assertSame(400, $client->response()->status());
        self::assertConfirmed(self::session()->publish($this->queue()));
    }

    public function testAnOversizedRequestIsRefusedBeforeItIsRead(): void
    {
        $gateway = new Gateway(flags: ['--max-request-bytes', '100000']);
        [$announced, $chunked] = [self::session($gateway), self::session($gateway)];

        $announced->write($announced->head(1 << 40));
        $chunked->write($chunked->head(null) . sprintf("%x\r\n", 1 << 20) . str_repeat(' ', 100_001));

        self::assertError(413, $announced->response()->json(), '100000');
        self::assertError(413, $chunked->response()->json(), '100000');
        self::assertConfirmed(self::session($gateway)->publish($this->queue(), str_repeat('x', 99_000)));
    }

    public function testARequestThatIsNeverFinished(): void
    {
        $gateway = new Gateway(flags: ['--request-timeout', '1']);
        $halfABody = self::session($gateway);
        $halfAHead = new RpcClient($gateway->port);
        $idle = self::session($gateway);

        $halfABody->write($halfABody->head(100) . '{');
        $halfAHead->write('POST /rpc/rabbitmq HTTP/1.1');

        self::assertError(408, self::assertTakes(0.9, 4, $halfABody->response(...))->json());
        self::assertTakes(0, 3, fn () => stream_get_contents($halfAHead->socket));
        usleep(500_000);
        self::assertConfirmed($idle->publish($this->queue()));
    }

    public function testUnfinishedRequestsAreHeldUnderAMemoryCap(): void
    {
        $gateway = new Gateway(
            flags: ['--max-bytes-in-flight', (string) (16 << 20), '--max-request-bytes', (string) (8 << 20)],
        );
        $bystander = self::session($gateway);

        foreach (range(1, 30) as $index) {
            $clients[$index] = $client = self::session($gateway);
            stream_set_timeout($client->socket, 0, 50_000);
            $client->write($client->head(5 << 20) . str_repeat(' ', 4 << 20));
        }

        self::assertConfirmed($bystander->publish($queue = $this->queue()));
        self::assertLessThan(64 << 20, Memory::of($gateway->process->pid, 'VmHWM'));
        unset($clients, $client);
        $large = fn () => self::session($gateway)->publish($queue, str_repeat('x', 5 << 20));
        Wait::until(fn () => $this->succeeds($large), 'the room to be given back');
    }

    public function testAFloodOfOpensIsCapped(): void
    {
        $gateway = new Gateway(flags: ['--max-sessions', '100']);
        [$bystander, $flood] = [self::session($gateway), new RpcClient($gateway->port)];

        $replies = array_map(fn () => $flood->open(), range(1, 2000));

        self::assertCount(99, array_unique(array_column(array_column($replies, 'result'), 'service')));
        self::assertError(503, end($replies), 'sessions');
        self::assertConfirmed($bystander->publish($this->queue()));
        $flood->invoke('close');
        self::assertArrayHasKey('result', $flood->open());
    }

    public function testBrokerConnectionsAreCapped(): void
    {
        $gateway = new Gateway(flags: ['--max-broker-connections', '1']);
        $first = self::session($gateway);

        self::assertError(503, (new RpcClient($gateway->port))->open(self::user(), self::PASSWORD), 'connections');

        self::assertConfirmed($first->publish($this->queue()));
    }

    public function testClientsAreCapped(): void
    {
        $gateway = new Gateway(flags: ['--max-clients', '2']);
        [$first, $second, $third] = [self::session($gateway), self::session($gateway), new RpcClient($gateway->port)];

        self::assertError(503, self::assertTakes(0, 2, $third->open(...)), 'clients');

        self::assertConfirmed($first->publish($this->queue()));
        unset($second);
        Wait::until(fn () => $this->succeeds((new RpcClient($gateway->port))->open(...)), 'the place to be given back');
    }

    private function succeeds(callable $request): bool
    {
        try {
            return isset($request()['result']);
        } catch (\RuntimeException) {
            return false;
        }
    }
}
