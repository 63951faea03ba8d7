<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Gateway;

use VorpalBunny;
use VorpalBunny\Tests\Rig\{Gateway, Process, Proxy, Sandbox, Wait};
use VorpalBunny\UnavailableException;

/** What probes and metrics are told, and where they are served. */
final class HealthTest extends GatewayTestCase
{
    public function testHealthFollowsTheBrokerBeforeTheFirstLoginAndAfterTheLast(): void
    {
        $gateway = new Gateway('amqp://127.0.0.1:' . ($port = Sandbox::freePort()), ['--broker-linger', '0']);
        $probe = new RpcClient($gateway->port);
        self::assertStringContainsString(":$port", $probe->get('/healthz')->body);
        self::assertSame([503, 200], [$probe->get('/healthz')->status(), $probe->get('/livez')->status()]);

        $toBroker = new Proxy(5672, $port);
        Wait::until(fn () => $probe->get('/healthz')->status() === 200, 'health');
        self::assertSame(["AMQP\0\0\x09\x01"], array_unique(self::sentUp($toBroker)), 'The check sends no login');

        self::session($gateway)->invoke('close');
        Wait::until(fn () => self::metrics($probe)['broker_connections'] === 0, 'the linger to pass');
        unset($toBroker);
        Wait::until(fn () => $probe->get('/healthz')->status() === 503, 'the outage to show', 5);
    }

    public function testAServerThatIsNoBrokerIsNotHealthy(): void
    {
        $gateway = new Gateway('amqp://127.0.0.1:' . self::gateway()->port);

        self::assertSame(503, (new RpcClient($gateway->port))->get('/healthz')->status());
    }

    public function testABrokerThatHasGoneSilentIsNotHealthy(): void
    {
        $toBroker = new Proxy(5672);
        $client = self::session($gateway = new Gateway("amqp://127.0.0.1:$toBroker->port"));
        self::assertSame([200, 1], [$client->get('/healthz')->status(), $toBroker->accepted()]);

        $toBroker->now(Proxy::HOLD);

        Wait::until(fn () => $client->get('/healthz')->status() === 503, 'the silence to show', 8);
    }

    public function testEachPublishThatAnOutageTurnsAwayIsCounted(): void
    {
        $gateway = new Gateway('amqp://127.0.0.1:' . Sandbox::freePort());
        $publish = fn () => (new VorpalBunny($gateway->url()))->publish('', 'any', 'x');

        array_map(fn () => self::assertThrows(UnavailableException::class, $publish), range(1, 5));

        self::assertSame(5, self::metrics(new RpcClient($gateway->port))['messages_failed_total']);
    }

    public function testTheMetricsAddressServesProbesAloneAndIsNeverCrowdedOut(): void
    {
        $port = Sandbox::freePort();
        $gateway = new Gateway(flags: ['--metrics-listen', "127.0.0.1:$port", '--max-clients', '1']);
        $session = Wait::until(function () use ($gateway) {
            $client = new RpcClient($gateway->port);
            return isset($client->open()['result']) ? $client : null;
        }, 'the only place');
        $probe = new RpcClient($port);

        self::assertSame([200, 200], [$probe->get('/healthz')->status(), $probe->get('/livez')->status()]);
        self::assertSame(1, self::metrics($probe)['clients']);
        self::assertError(404, $probe->open());
        $probe->path = $session->path;
        self::assertError(404, $probe->publish($queue = $this->queue()));
        self::assertQueueHolds([], $queue);
    }

    public function testEverySocketFromSystemdIsServed(): void
    {
        [$first, $second, $metrics] = $ports = [Sandbox::freePort(), Sandbox::freePort(), Sandbox::freePort()];
        $path = 'unix://' . Sandbox::newDirectory('socket') . '/gateway';
        $addresses = [...array_map(fn (int $port) => "tcp://127.0.0.1:$port", $ports), $path];
        $gateway = new Process(
            [Gateway::binary()],
            ['LISTEN_FDS' => 4, 'LISTEN_FDNAMES' => 'one:two:metrics:local'],
            sockets: array_map(fn (string $address) => stream_socket_server($address), $addresses),
        );

        self::assertConfirmed(RpcClient::withSession($first)->publish($queue = $this->queue()));
        self::assertConfirmed(RpcClient::withSession($second)->publish($queue));
        self::assertSame(2, self::metrics(new RpcClient($metrics))['messages_confirmed_total']);
        self::assertError(404, (new RpcClient($metrics))->open());
        fwrite($local = stream_socket_client($path), "GET /livez HTTP/1.1\r\nHost: localhost\r\n\r\n");
        self::assertStringContainsString(' 200 ', fgets($local), $gateway->describe());
    }

    public function testHeartbeatsKeepAnIdleConnectionAndFindADeadOne(): void
    {
        [$toBroker, $user] = [new Proxy(5672), self::user()];
        self::session($gateway = new Gateway("amqp://127.0.0.1:$toBroker->port?heartbeat=2"), $user, self::PASSWORD);
        self::session(user: $other = self::user(), password: self::PASSWORD);
        $heartbeats = fn (string $user) => array_column(self::broker()->admin()->connections($user), 'heartbeat');
        self::assertSame([[2], [30]], [$heartbeats($user), $heartbeats($other)]);

        $isBeating = fn () => str_contains(implode(self::sentUp($toBroker)), "\x08\0\0\0\0\0\0\xCE");
        array_map(fn () => Wait::until($isBeating, 'a heartbeat', 3), range(1, 3));
        $toBroker->now(Proxy::HOLD);

        Wait::until(fn () => str_contains($gateway->process->errors(), 'missed its heartbeats'), 'the silence to show');
    }

    /** @return list<string> */
    private static function sentUp(Proxy $proxy): array
    {
        return array_column(array_filter($proxy->turns(), fn (array $turn) => $turn[0] === Proxy::UP), 1);
    }
}
