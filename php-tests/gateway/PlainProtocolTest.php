<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Gateway;

use VorpalBunny\Tests\Rig\{Gateway, Proxy};

final class PlainProtocolTest extends GatewayTestCase
{
    public function testWhatThe2011ClassSends(): void
    {
        [$port, $queue, $large] = [self::gateway()->port, $this->queue(), str_repeat('x', 2_000_000)];
        $headers = ['x-json-rpc-timeout' => '3', 'Connection' => 'keep-alive', 'User-Agent' => 'VorpalBunny/0.4'];
        $asIn2011 = fn (string $request) => str_replace('"version":"1.1"', '"version":1.1', $request);
        $open = $asIn2011(RpcClient::request('open', ['guest', 'guest', 300, '/']));
        $path = '/rpc/' . (new RpcClient($port))->post($open, headers: $headers)->json()['result']['service'];

        // Each PHP request has a connection of its own, and the ids repeat.
        $small = $asIn2011(RpcClient::publishRequest($queue, 'small', properties: [2 => [], 9 => time()]));
        self::assertConfirmed((new RpcClient($port))->post($small, $path, $headers)->json());

        [$client, $request] = [new RpcClient($port), $asIn2011(RpcClient::publishRequest($queue, $large))];
        $client->write($client->head(strlen($request), $path, $headers + ['Expect' => '100-continue']));
        self::assertSame(100, $client->response()->status());
        $client->write($request);
        self::assertConfirmed($client->response()->json());
        self::assertQueueHolds(['small', $large], $queue);
    }

    public function testAPublishIsAnsweredOnlyAfterTheConfirmAndATimeoutOf3IsSeconds(): void
    {
        $toBroker = new Proxy(5672);
        $client = self::session($gateway = new Gateway("amqp://127.0.0.1:$toBroker->port"));
        $client->publish($queue = $this->queue());
        $toBroker->delay(Proxy::DOWN, 0.5);

        $publish = fn () => $client->post(RpcClient::publishRequest($queue, 'x'), headers: ['x-json-rpc-timeout' => 3]);

        self::assertConfirmed(self::assertTakes(0.5, 3, $publish)->json());
    }

    public function testAConfirmThatNeverComesIsNoCodeThatThe2011ClassRetries(): void
    {
        $toBroker = new Proxy(5672);
        $client = self::session($gateway = new Gateway("amqp://127.0.0.1:$toBroker->port"));
        $client->publish($queue = $this->queue());
        $toBroker->now(Proxy::HOLD);

        $publish = fn () => $client->post(
            RpcClient::publishRequest($queue, 'x'),
            headers: ['x-json-rpc-timeout' => 700],
        );

        self::assertError(504, self::assertTakes(0.4, 2, $publish)->json());
    }

    public function testAChunkedRequest(): void
    {
        [$client, $queue] = [self::session(), $this->queue()];
        $chunk = fn (string $bytes) => sprintf("%x\r\n%s\r\n", strlen($bytes), $bytes);

        $chunks = [...str_split(RpcClient::publishRequest($queue, 'in pieces'), 50), ''];
        $client->write($client->head(null) . implode(array_map($chunk, $chunks)));

        self::assertConfirmed($client->response()->json());
        self::assertQueueHolds(['in pieces'], $queue);
    }

    public function testASessionExpiresOnlyWhenIdle(): void
    {
        [$busy, $idle, $queue] = [self::session(idle: 2), self::session(idle: 2), $this->queue()];

        for ($step = 0; $step < 6; $step++) {
            usleep(500_000);
            self::assertConfirmed($busy->publish($queue));
        }

        self::assertError(404, $idle->publish($queue), 'Service not found');
        self::assertSame(6, self::observer()->count($queue));
    }

    public function testClosingOneSessionLeavesTheOthers(): void
    {
        [$closed, $other, $queue] = [self::session(), self::session(), $this->queue()];

        self::assertConfirmed($closed->invoke('close'));

        self::assertError(404, $closed->publish($queue, 'closed'));
        self::assertConfirmed($other->publish($queue, 'other'));
        self::assertQueueHolds(['other'], $queue);
    }

    public function testAClientThatHangsUpDisturbsNoOther(): void
    {
        [$staying, $queue] = [self::session(), $this->queue()];

        for ($left = 0; $left < 50; $left++) {
            self::session()->send(RpcClient::publishRequest($queue, 'x', $left % 2 ? '' : 'no-such'));
            self::assertConfirmed($staying->publish($queue, "staying $left"));
        }

        self::assertCount(50, preg_grep('/^staying/', self::observer()->bodies($queue)));
    }
}
