<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Publishing;

use VorpalBunny;
use VorpalBunny\Tests\Rig\{BrokerTestCase, Canned, Firewall, Gateway, Php, Plugin, Process, Proxy, Sandbox};
use VorpalBunny\UnavailableException;

/**
 * A process keeps the route that it found, so each case with a host alone is a script of its own.
 *
 * @group one-stack
 */
final class RouteChoiceTest extends BrokerTestCase
{
    private const PUBLISH = '(new VorpalBunny("localhost"))->publish("", $queue, "x");';

    public function testAHostAloneFindsAStockBroker(): void
    {
        $this->assertTransport('amqp');
    }

    public function testAHostAlonePrefersTheGateway(): void
    {
        $gateway = new Gateway(port: 15670);

        $this->assertTransport('jsonrpc');
    }

    public function testAHostAlonePrefersThePortOf2011(): void
    {
        [$plugin, $toGateway] = [new Plugin(55672), new Proxy(self::gateway()->port, 15670)];

        Php::run(self::PUBLISH, ['queue' => 'test']);

        self::assertSame(['x'], $plugin->arrived());
        self::assertStringNotContainsString('guest', implode(array_column($toGateway->turns(), 1)));
    }

    public static function strangers(): array
    {
        return [
            'a web server' => ["HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n"],
            'another JSON service' => ["HTTP/1.1 200 OK\r\nContent-Length: 13\r\n\r\n{\"result\":[]}"],
            'another protocol' => ["SSH-2.0-OpenSSH\r\n"],
            'silence' => [''],
        ];
    }

    /** @dataProvider strangers */
    public function testAPortThatIsSomethingElseGetsNoCredentials(string $answer): void
    {
        $stranger = new Canned($answer, 55672);

        $this->assertTransport('amqp');

        self::assertStringNotContainsString('guest', $stranger->received());
    }

    public function testFilteredPortsCostLittle(): void
    {
        // A listener whose backlog is full drops further connection attempts, as a firewall does.
        $noBacklog = stream_context_create(['socket' => ['backlog' => 0]]);
        foreach (['tcp://127.0.0.1:55672', 'tcp://127.0.0.1:15670'] as $address) {
            $sockets[] = stream_socket_server($address, context: $noBacklog);
            $sockets[] = stream_socket_client($address);
        }

        $code = '$start = microtime(true);' . self::PUBLISH . 'return microtime(true) - $start;';

        self::assertLessThan(0.9, Php::evaluate($code, ['queue' => $this->queue()]));
    }

    public function testAProcessKeepsItsRouteWhenAGatewayAppears(): void
    {
        $code = self::PUBLISH . 'echo "found"; while (!is_file($go)) usleep(10000);' . self::PUBLISH;
        $go = Sandbox::newDirectory('signal') . '/go';
        $script = Php::start($code, ['queue' => $queue = $this->queue(), 'go' => $go]);
        $script->waitForOutput('found');

        $toGateway = new Proxy(self::gateway()->port, 15670);
        self::broker()->admin()->closeConnections('guest');
        touch($go);

        self::assertSame(0, $script->wait(), $script->errors());
        self::assertSame([2, 0], [self::observer()->count($queue), $toGateway->accepted()]);
    }

    public function testAProcessKeepsItsRouteWhenTheGatewayGoes(): void
    {
        $gateway = new Gateway(port: 15670);
        $code = self::PUBLISH . 'posix_kill($pid, SIGKILL); usleep(200000);' . self::PUBLISH;

        $script = Php::start($code, ['queue' => $queue = $this->queue(), 'pid' => $gateway->process->pid]);

        self::assertSame(255, $script->wait());
        self::assertStringContainsString('15670', $script->errors());
        self::assertQueueHolds(['x'], $queue);
    }

    public function testAHostAloneThatAnswersNowhereIsUnavailable(): void
    {
        $publish = fn () => (new VorpalBunny('127.0.0.2'))->publish('', 'any', 'x');

        self::assertThrows(UnavailableException::class, $publish, '127.0.0.2:5672', 'refused');
    }

    public function testHttpMeansTheGatewaysPort(): void
    {
        $gateway = new Gateway(port: 15670);

        Php::run(
            '(new VorpalBunny("http://localhost"))->publish("", $queue, "x");',
            ['queue' => $queue = $this->queue()],
        );

        self::assertQueueHolds(['x'], $queue);
    }

    public function testAnotherPortThatSpeaksAmqpIsUsedAsSuch(): void
    {
        [$proxy, $queue] = [new Proxy(5672), $this->queue()];
        $bunny = new VorpalBunny('127.0.0.1', $proxy->port);

        $bunny->publish('', $queue, 'one');
        $proxy->now(Proxy::CUT);
        $bunny->publish('', $queue, 'two');

        self::assertSame(3, $proxy->accepted());
        self::assertContains("amqp://guest@127.0.0.1:$proxy->port/%2F", array_column(VorpalBunny::sessions(), 'url'));
        self::assertSame('one', $bunny->subscribe($queue)->next(15)->body);
    }

    public function testAnHttpUrlToAnAmqpPortGetsTheUrlToUse(): void
    {
        $publish = fn () => (new VorpalBunny('http://127.0.0.1:5672'))->publish('', 'any', 'x');

        self::assertThrows(UnavailableException::class, $publish, 'amqp://127.0.0.1:5672');
    }

    public function testOnAnotherMachineAmqpComesFirst(): void
    {
        // The sandbox's own loopback then serves an address that is none of its interfaces'.
        Process::run(['ip', 'route', 'replace', 'local', $host = '198.51.100.1', 'dev', 'lo']);
        $gateway = new Gateway(port: 15670, host: $host);
        $login = [$host, null, self::user(), self::PASSWORD];

        $this->assertTransport('jsonrpc', $login);
        self::broker()->evaluate("ok = rabbit_networking:start_tcp_listener({\"$host\", 5672}, 1, 1)");
        $this->assertTransport('amqp', $login);
        $firewall = Firewall::blackHole(5672, $host);
        $this->assertTransport('jsonrpc', $login);
        self::broker()->evaluate("rabbit_networking:stop_tcp_listener({\"$host\", 5672})");
    }

    public function testProxyVariablesAreIgnored(): void
    {
        $proxy = new Canned();
        $environment = array_fill_keys(['http_proxy', 'HTTP_PROXY', 'ALL_PROXY'], "http://127.0.0.1:$proxy->port")
            + ['NO_PROXY' => '', 'no_proxy' => ''];
        $variables = ['url' => self::gateway()->url(), 'queue' => $queue = $this->queue()];

        Php::start('(new VorpalBunny($url))->publish("", $queue, "x");', $variables, [], $environment)->wait();

        self::assertSame('', $proxy->received());
        self::assertQueueHolds(['x'], $queue);
    }

    private function assertTransport(string $transport, array $arguments = ['localhost']): void
    {
        $sessions = Php::evaluate(
            '(new VorpalBunny(...$arguments))->publish("", $queue, "x"); return VorpalBunny::sessions();',
            ['arguments' => $arguments, 'queue' => $queue = $this->queue()],
        );

        self::assertSame([$transport], array_column($sessions, 'transport'));
        self::assertQueueHolds(['x'], $queue);
    }
}
