<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Publishing;

use VorpalBunny\Tests\Rig\{BrokerTestCase, Gateway, Php, Process, Sandbox};

/** A host alone sends nothing to a port that another ordinary user of this machine is listening on. */
final class PortOwnerTest extends BrokerTestCase
{
    private const NEIGHBOUR = 4242;
    private const PUBLISH = '(new VorpalBunny($host, call_timeout: 1))->publish("", $queue, "x");';
    private const SUBSCRIBE = '(new VorpalBunny($host))->subscribe($queue)->next(0);';

    protected function setUp(): void
    {
        posix_geteuid() === 0 || self::markTestSkipped('Only root can listen as another user');
        parent::setUp();
    }

    public static function owners(): array
    {
        return [
            'a neighbour' => [self::NEIGHBOUR, 0, 'amqp'],
            'a neighbour, on the port of 2011' => [self::NEIGHBOUR, 0, 'amqp', '127.0.0.1:55672'],
            'a neighbour, on every IPv4 address' => [self::NEIGHBOUR, 0, 'amqp', '0.0.0.0:15670'],
            'a neighbour, on every address' => [self::NEIGHBOUR, 0, 'amqp', '[::]:15670'],
            'nobody' => [65534, 0, 'amqp'],
            'root' => [0, self::NEIGHBOUR, 'jsonrpc'],
            'root, on every address' => [0, self::NEIGHBOUR, 'jsonrpc', '[::]:15670'],
            'a system account' => [999, self::NEIGHBOUR, 'jsonrpc'],
            "one of systemd's dynamic users" => [62000, self::NEIGHBOUR, 'jsonrpc'],
            'our own user' => [self::NEIGHBOUR, self::NEIGHBOUR, 'jsonrpc'],
        ];
    }

    /** @dataProvider owners */
    public function testTheOwnerDecides(int $owner, int $caller, string $route, string $at = '127.0.0.1:15670'): void
    {
        $gateway = new Process([Gateway::binary()], ['LISTEN_FDS' => 1], sockets: [self::listen($at, $owner)]);

        $sessions = Php::evaluate(
            'posix_setuid($caller);' . self::PUBLISH . 'return VorpalBunny::sessions();',
            ['caller' => $caller, 'host' => 'localhost', 'queue' => $queue = $this->queue()],
        );

        self::assertSame([$route], array_column($sessions, 'transport'));
        self::assertQueueHolds(['x'], $queue);
    }

    public static function onlyRoutes(): array
    {
        return [
            'the port of 2011' => [self::PUBLISH, 'http://127.0.0.2:55672'],
            "the gateway's port" => [self::PUBLISH, 'http://127.0.0.2:15670'],
            'AMQP' => [self::PUBLISH, 'amqp://127.0.0.2:5672'],
            'AMQP, for a consumer' => [self::SUBSCRIBE, 'amqp://127.0.0.2:5672'],
            'AMQP, over IPv6' => [self::PUBLISH, 'amqp://[::1]:5672'],
        ];
    }

    /** @dataProvider onlyRoutes */
    public function testWithNoOtherRouteTheOwnerAndTheUrlAreNamed(string $code, string $url): void
    {
        $listener = self::listen(explode('//', $url)[1], self::NEIGHBOUR);

        $script = Php::start($code, ['host' => parse_url($url, PHP_URL_HOST), 'queue' => 'any']);

        self::assertRefused($script, $url);
        self::assertSame('', self::received($listener));
    }

    public function testAUrlTrustsItsPort(): void
    {
        $socket = self::listen('127.0.0.1:15670', self::NEIGHBOUR);
        $gateway = new Process([Gateway::binary()], ['LISTEN_FDS' => 1], sockets: [$socket]);

        Php::run(self::PUBLISH, ['host' => 'http://localhost:15670', 'queue' => $queue = $this->queue()]);

        self::assertQueueHolds(['x'], $queue);
    }

    public function testANeighbourWhoTakesOverAGatewaysPortGetsNothing(): void
    {
        $gateway = new Gateway(port: 15670);
        [$script, $go] = $this->startAndPause('127.0.0.1', self::PUBLISH, self::PUBLISH);

        $gateway->stop(SIGKILL);
        $listener = self::listen('127.0.0.1:15670', self::NEIGHBOUR);
        touch($go);

        self::assertRefused($script, 'http://127.0.0.1:15670');
        self::assertSame('', self::received($listener));
    }

    public function testANeighbourWhoTakesOverTheBrokersPortGetsNothing(): void
    {
        self::broker()->evaluate('ok = rabbit_networking:start_tcp_listener({"127.0.0.2", 5672}, 1, 1)');
        $before = '$jobs = (new VorpalBunny($host))->subscribe($queue);' . self::PUBLISH;
        [$script, $go] = $this->startAndPause('127.0.0.2', $before, '$jobs->next(0); $jobs->next(1);' . self::PUBLISH);

        self::broker()->evaluate('rabbit_networking:stop_tcp_listener({"127.0.0.2", 5672})');
        $listener = self::listen('127.0.0.2:5672', self::NEIGHBOUR);
        touch($go);

        self::assertRefused($script, 'amqp://127.0.0.2:5672');
        self::assertSame('', self::received($listener));
    }

    /** @return array{Process, string} The script, and the file that lets it go on. */
    private function startAndPause(string $host, string $before, string $after): array
    {
        $variables = ['host' => $host, 'queue' => $this->queue(), 'go' => Sandbox::newDirectory('signal') . '/go'];
        $script = Php::start($before . 'echo "paused"; while (!is_file($go)) usleep(10000);' . $after, $variables);
        $script->waitForOutput('paused');
        return [$script, $variables['go']];
    }

    private static function assertRefused(Process $script, string $url): void
    {
        self::assertSame(255, $script->wait());
        foreach (['UnavailableException', 'uid ' . self::NEIGHBOUR, $url] as $named) {
            self::assertStringContainsString($named, $script->errors());
        }
    }

    /** @return resource */
    private static function listen(string $address, int $owner): mixed
    {
        posix_seteuid($owner);
        try {
            return stream_socket_server("tcp://$address");
        } finally {
            posix_seteuid(0);
        }
    }

    /** @param resource $listener */
    private static function received(mixed $listener): string
    {
        for ($bytes = ''; $client = @stream_socket_accept($listener, 0);) {
            $bytes .= stream_get_contents($client);
        }
        return $bytes;
    }
}
