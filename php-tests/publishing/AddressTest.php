<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Publishing;

use VorpalBunny;
use VorpalBunny\AuthenticationException;
use VorpalBunny\Tests\Rig\{BrokerTestCase, Canned, Firewall, Gateway, Observer, Proxy, Route, Sandbox};
use VorpalBunny\UnavailableException;

/**
 * Addresses are read as people write them.
 *
 * @group one-stack
 */
final class AddressTest extends BrokerTestCase
{
    /** GATEWAY stands for the gateway's port, and CLOSED for one where nothing listens. */
    public static function addressesOfTheDefaultVhost(): array
    {
        return [
            'host and port' => ['localhost', 5672],
            'host:port' => ['127.0.0.1:5672'],
            'host:port of a gateway' => ['localhost:GATEWAY'],
            'URL without a port' => ['amqp://localhost'],
            'path /' => ['amqp://localhost/'],
            'path //' => ['amqp://localhost//'],
            'path /%2f' => ['amqp://localhost/%2f'],
            'upper-case scheme' => ['AMQP://localhost:5672/%2F'],
            'trailing newline' => ["amqp://guest:guest@localhost:5672\n"],
            'double quotes of an env file' => ["\"amqp://guest:guest@localhost:5672/%2f\"\r\n"],
            'single quotes of an env file' => ["'http://localhost:GATEWAY'"],
            'unset variables in a URL' => ['amqp://localhost:/?heartbeat=&cacertfile=&vhost='],
            'empty vhost' => ['amqp://localhost/', null, 'guest', 'guest', ''],
            'connection_timeout in milliseconds' => ['amqp://localhost?connection_timeout=3000'],
            'connection_timeout in seconds' => ['amqp://localhost?connection_timeout=3'],
            'HTTP with its prefix' => ['http://localhost:GATEWAY/rpc'],
            'HTTP with a trailing slash' => ['http://localhost:GATEWAY/rpc/'],
            'HTTP with path /' => ['HTTP://localhost:GATEWAY/'],
            'options in the query' => ['amqp://localhost?call_timeout=2.5&session_timeout=10&heartbeat=5'],
            'several hosts' => ['amqp://guest:guest@127.0.0.1:CLOSED,localhost:5672,127.0.0.2:CLOSED/'],
            'several gateways' => ['http://127.0.0.1:CLOSED,localhost:GATEWAY,127.0.0.2:CLOSED'],
            'several bare hosts' => ['127.0.0.2, 127.0.0.1', 5672],
            'URL over the arguments' => ['amqp://guest:guest@localhost:5672/%2f', 1, 'nobody', 'wrong', 'nowhere'],
        ];
    }

    /** @dataProvider addressesOfTheDefaultVhost */
    public function testAddressReachesTheBroker(string $address, mixed ...$arguments): void
    {
        $address = strtr($address, ['GATEWAY' => self::gateway()->port, 'CLOSED' => Sandbox::freePort()]);

        (new VorpalBunny($address, ...$arguments))->publish('', $queue = $this->queue(), 'x');

        self::assertQueueHolds(['x'], $queue);
    }

    public function testIpv6WithOrWithoutBrackets(): void
    {
        [$gateway, $queue] = [new Gateway(host: '[::1]'), $this->queue()];
        $addresses = [['::1', $gateway->port], ['[::1]', $gateway->port], ["[::1]:$gateway->port"]];

        foreach ([...$addresses, ["http://guest:guest@[::1]:$gateway->port/rpc"]] as $arguments) {
            (new VorpalBunny(...$arguments))->publish('', $queue, 'x');
        }

        self::assertSame(4, self::observer()->count($queue));
    }

    /** @dataProvider routes */
    public function testEscapesAreDecodedOnceAndPlusIsKept(Route $route): void
    {
        $admin = self::broker()->admin();
        $admin->addUser($user = self::name('a@b'), $password = 'p+q%40:/?#é');
        $admin->addVhost($vhost = self::name('v+w%2f/x'), $user);
        $admin->permit('guest', $vhost);
        ($observer = new Observer(vhost: $vhost))->declareQueue('queue');
        $escape = fn (string $text) => str_replace('%2B', '+', rawurlencode($text));
        $url = $route->url(self::port($route), $escape($user), $escape($password))
            . ($route === Route::Amqp ? '/' : '?vhost=') . $escape($vhost);

        (new VorpalBunny($url))->publish('', 'queue', 'URL');
        (new VorpalBunny('localhost', self::port($route), $user, $password, $vhost))->publish('', 'queue', 'as is');

        self::assertSame(['URL', 'as is'], $observer->bodies('queue'));
    }

    public function testHttpPathIsTheRpcPrefix(): void
    {
        $proxy = new Proxy(self::gateway()->port);

        try {
            (new VorpalBunny("http://127.0.0.1:$proxy->port/mq/rpc"))->publish('', $this->queue(), 'x');
        } catch (UnavailableException) {
            // Only a reverse proxy would map that prefix to the gateway's.
        }

        self::assertStringStartsWith('POST /mq/rpc/rabbitmq HTTP/1.1', $proxy->turns()[0][1]);
    }

    public function testAVhostInAGatewaysPathIsNamed(): void
    {
        $publish = fn () => (new VorpalBunny(self::url(Route::Gateway) . '/orders'))->publish('', 'any', 'x');

        self::assertThrows(UnavailableException::class, $publish, '/orders', '?vhost=');
    }

    /** @dataProvider routes */
    public function testARefusedPasswordThatEndsInANewlineIsNamed(Route $route): void
    {
        $bunny = new VorpalBunny('127.0.0.1', self::port($route), self::user(), self::PASSWORD . "\n");

        self::assertThrows(AuthenticationException::class, fn () => $bunny->publish('', 'q', ''), 'newline');
    }

    public function testAmqpToTheManagementPortIsNamedQuickly(): void
    {
        $port = Sandbox::freePort();
        // This is the management plugin's web server, which is silent until it has read a whole line.
        self::broker()->evaluate("{ok, _} = application:ensure_all_started(cowboy),
            {ok, _} = cowboy:start_clear(web, [{ip, {127,0,0,1}}, {port, $port}], #{env => #{dispatch => []}})");
        $publish = fn () => (new VorpalBunny("amqp://127.0.0.1:$port", call_timeout: 30))->publish('', 'any', 'x');

        self::assertTakes(0, 3, fn () => self::assertThrows(UnavailableException::class, $publish, 'management'));
        self::broker()->evaluate('cowboy:stop_listener(web)');
    }

    public function testTimeoutsMayBeAmongTheOptions(): void
    {
        $silent = new Canned();
        $bunny = new VorpalBunny("amqp://127.0.0.1:$silent->port", options: ['call_timeout' => '0.2']);
        $publish = fn () => self::assertThrows(UnavailableException::class, fn () => $bunny->publish('', 'q', ''));
        self::assertTakes(0.15, 2, $publish);

        $firewall = Firewall::blackHole($port = Sandbox::freePort());
        $bunny = new VorpalBunny("amqp://127.0.0.1:$port?connection_timeout=200");
        $publish = fn () => self::assertThrows(UnavailableException::class, fn () => $bunny->publish('', 'q', ''));
        self::assertTakes(0.15, 2, $publish);
    }

    public function testConnectionNameReachesTheBroker(): void
    {
        [$first, $second, $queue] = [self::user(), self::user(), $this->queue()];

        (new VorpalBunny(self::url(user: $first), options: ['connection_name' => 'shop']))->publish('', $queue, 'x');
        (new VorpalBunny(self::url(user: $second) . '?connection_name=web%201'))->publish('', $queue, 'x');

        self::assertSame('shop', self::broker()->admin()->connections($first)[0]['name']);
        self::assertSame('web 1', self::broker()->admin()->connections($second)[0]['name']);
    }

    public static function badArguments(): array
    {
        return [
            'no host' => [[''], 'host'],
            'URL without a host' => [['amqp://user:hunter2@'], 'host'],
            'unknown scheme' => [['redis://user:hunter2@localhost'], 'redis'],
            'port that is no number' => [['amqp://user:hunter2@localhost:amqp'], 'port'],
            'port out of range' => [['amqp://user:hunter2@localhost:65536'], 'port'],
            'port argument out of range' => [['localhost', 65536], 'port'],
            'port 0' => [['localhost', 0], 'port'],
            'unclosed bracket' => [['amqp://user:hunter2@[::1'], '['],
            'unescaped slash in a password' => [['amqp://user:hunter2/more@localhost'], '%2F'],
            'unescaped question mark in a password' => [['amqp://user:hunter2?more@localhost'], '%3F'],
            'credentials for each host' => [['amqp://user:hunter2@a,user:hunter2@b/'], 'once'],
            'a bare slash against a vhost' => [['amqp://user:hunter2@localhost/', 'vhost' => 'orders'], 'ambiguous'],
            'a bare slash against the option' => [['amqp://localhost/', 'options' => ['vhost' => 'orders']], 'slash'],
            'an exchange after the vhost' => [['amqp://user:hunter2@localhost/%2f/messages'], 'Symfony'],
            'a password that is too long' => [['pass' => str_repeat('hunter2', 5000)], 'limit'],
            'credentials without a scheme' => [['user:hunter2@localhost'], 'amqp://'],
            'escape that is not UTF-8' => [['amqp://user:hunter2%FF@localhost'], 'escape'],
            'line break in a host' => [["local\r\nhost"], 'host'],
            'unknown query option' => [['amqp://user:hunter2@localhost?hartbeat=5'], 'hartbeat'],
            'unknown option' => [['options' => ['conection_name' => 'x']], 'conection_name'],
            'unknown mechanism' => [['options' => ['auth_mechanism' => 'magic']], 'auth_mechanism'],
            'timeout in words' => [['amqp://user:hunter2@localhost?call_timeout=long'], 'call_timeout'],
            'no time for a call' => [['call_timeout' => 0], 'call_timeout'],
            'call timeout NAN' => [['call_timeout' => NAN], 'call_timeout'],
            'call timeout INF' => [['call_timeout' => INF], 'call_timeout'],
            'negative session timeout' => [['session_timeout' => -1], 'session_timeout'],
            'long vhost' => [['vhost' => str_repeat('v', 256)], 'vhost'],
        ];
    }

    /** @dataProvider badArguments */
    public function testBadArgumentIsNamedWithoutThePassword(array $arguments, string $cause): void
    {
        $error = self::assertThrows(\InvalidArgumentException::class, fn () => new VorpalBunny(...$arguments), $cause);

        self::assertStringNotContainsString('hunter2', $error->getMessage());
    }
}
