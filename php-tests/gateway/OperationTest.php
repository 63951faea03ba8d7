<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Gateway;

use VorpalBunny;
use VorpalBunny\Tests\Rig\{Gateway, Process, Proxy, Sandbox, Wait};
use VorpalBunny\UnavailableException;

/**
 * The gateway as a daemon.
 *
 * @group one-stack
 */
final class OperationTest extends GatewayTestCase
{
    public function testHelpAndVersion(): void
    {
        $help = Process::run([Gateway::binary(), '--help']);

        preg_match_all('/^ +--(?!help|version)([a-z-]+)/m', $help, $flags);
        self::assertSame([], array_diff(['listen', 'broker', 'max-sessions'], $flags[1]));
        foreach ($flags[1] as $flag) {
            self::assertStringContainsString('VORPAL_BUNNY_' . strtoupper(strtr($flag, '-', '_')), $help);
        }
        $version = 'vorpal-bunny-gateway ' . phpversion('vorpal_bunny') . "\n";
        self::assertSame($version, Process::run([Gateway::binary(), '--version']));
    }

    public function testDefaultsAreLoopbackAndTheStockBroker(): void
    {
        ($process = new Process([Gateway::binary()]))->waitForPort(15670);

        self::assertConfirmed(RpcClient::withSession(15670)->publish($this->queue()));
        self::assertFalse(@stream_socket_client('tcp://127.0.0.2:15670'));
    }

    public function testSettingsComeFromTheEnvironmentAndNameSeveralBrokers(): void
    {
        [$port, $closed, $toBroker] = [Sandbox::freePort(), Sandbox::freePort(), new Proxy(5672)];
        $process = new Process([Gateway::binary()], [
            'VORPAL_BUNNY_LISTEN' => "127.0.0.1:$port",
            'VORPAL_BUNNY_MAX_CLIENTS' => ' ',
            'VORPAL_BUNNY_BROKER' => "amqp://127.0.0.1:$closed,127.0.0.1:$toBroker->port,127.0.0.2:$closed",
        ]);
        $process->waitForPort($port);

        self::assertConfirmed(RpcClient::withSession($port)->publish($this->queue()));
        self::assertSame(1, $toBroker->accepted());
    }

    public function testABadSettingEndsItWithTheCause(): void
    {
        $settings = [
            'in use' => ['--listen', '127.0.0.1:' . self::gateway()->port],
            'amqp' => ['--broker', 'http://127.0.0.1'],
            'port' => ['--broker', 'amqp://user:hunter2@127.0.0.1:none'],
            'max-sessions' => ['--max-sessions', 'many'],
            '1 or more' => ['--max-broker-connections', '0'],
            '--broker' => ['amqp://user:hunter2@127.0.0.1'],
            'two arguments' => ['--broker amqp://user:hunter2@127.0.0.1'],
        ];
        foreach ($settings as $cause => $flags) {
            $process = new Process([Gateway::binary(), ...$flags]);

            self::assertContains($process->wait(5), [1, 2], $process->describe());
            self::assertStringContainsString($cause, $process->errors());
            self::assertStringNotContainsString('hunter2', $process->errors());
        }
    }

    public function testItServesWhenItsLogCannotBeWritten(): void
    {
        $port = Sandbox::freePort();
        $process = new Process(['sh', '-c', "exec \$0 --listen 127.0.0.1:$port 2>/dev/full", Gateway::binary()]);
        $process->waitForPort($port);

        self::assertConfirmed(RpcClient::withSession($port)->publish($this->queue()));
    }

    public function testHealthMetricsAndLog(): void
    {
        [$gateway, $queue] = [new Gateway(), $this->queue()];
        ($client = self::session($gateway))->publish($queue);
        $log = $gateway->process->errors();

        array_map(fn () => $client->publish($queue), range(1, 37));
        $client->publish('unbound');

        self::assertSame(200, $client->get('/healthz')->status());
        $expected = [
            'sessions' => 1, 'clients' => 1, 'broker_connections' => 1, 'bytes_in_flight' => 0,
            'messages_confirmed_total' => 38, 'messages_failed_total' => 1,
        ];
        self::assertEquals($expected, array_intersect_key(self::metrics($client), $expected));
        self::assertSame($log, $gateway->process->errors(), 'No line is logged per message');
        foreach (explode("\n", trim($log)) as $line) {
            self::assertIsArray(json_decode($line, true), $line);
        }
    }

    public function testWhileTheBrokerIsDownMessagesAreNotSentAndThenItReconnects(): void
    {
        $toBroker = new Proxy(5672, $port = Sandbox::freePort());
        $client = self::session($gateway = new Gateway("amqp://127.0.0.1:$port"));
        $client->publish($queue = $this->queue(), 'before');
        $log = $gateway->process->errors();

        unset($toBroker);
        Wait::until(fn () => $gateway->process->errors() !== $log, 'the loss to be logged');
        self::assertError(503, self::assertTakes(0, 2, fn () => $client->publish($queue, 'down')));
        $bunny = new VorpalBunny($gateway->url(), call_timeout: 20);
        $publish = fn () => $bunny->publish('', $queue, 'down');
        self::assertTakes(0, 2, fn () => self::assertThrows(UnavailableException::class, $publish, ":$port"));

        $toBroker = new Proxy(5672, $port);
        Wait::until(fn () => isset($client->publish($queue, 'after')['result']), 'the gateway to reconnect');
        self::assertQueueHolds(['before', 'after'], $queue);
    }

    public function testWhileTheBrokerIsBlockedMessagesAreNotSent(): void
    {
        [$client, $queue] = [self::session(user: self::user(), password: self::PASSWORD), $this->queue()];

        self::broker()->admin()->raiseAlarm();
        try {
            // The broker says that it blocks only in answer to a publish.
            $client->post(RpcClient::publishRequest($this->queue(), 'first'), headers: ['x-json-rpc-timeout' => 1000]);
            self::assertError(503, self::assertTakes(0, 1, fn () => $client->publish($queue, 'blocked')), 'memory');
        } finally {
            self::broker()->admin()->clearAlarm();
        }

        Wait::until(fn () => isset($client->publish($queue, 'after')['result']), 'publishing to resume');
        self::assertQueueHolds(['after'], $queue);
    }

    public function testRetriesAgainstABusyGatewayLeaveNoSessionsBehind(): void
    {
        $gateway = new Gateway(flags: ['--max-bytes-in-flight', '150000', '--max-request-bytes', '150000']);
        [$bunny, $hog] = [new VorpalBunny($gateway->url(), call_timeout: 1), new RpcClient($gateway->port)];
        $hog->write($hog->head(140_000) . str_repeat(' ', 139_999));
        Wait::until(fn () => self::metrics(new RpcClient($gateway->port))['bytes_in_flight'] > 100_000, 'the hog');

        $publish = fn () => $bunny->publish('', 'any', str_repeat('x', 100_000));
        self::assertThrows(UnavailableException::class, $publish);

        self::assertLessThanOrEqual(2, self::metrics(new RpcClient($gateway->port))['sessions']);
    }

    public function testABrokerConnectionIsClosedOnceNoSessionUsesIt(): void
    {
        [$gateway, $user] = [new Gateway(flags: ['--broker-linger', '1']), self::user()];
        $connections = fn () => count(self::broker()->admin()->connections($user));
        $lasting = self::session($gateway, $user, self::PASSWORD);
        self::session($gateway, $user, self::PASSWORD, idle: 1);

        usleep(2_500_000);
        self::assertSame(1, $connections());

        $lasting->invoke('close');
        Wait::until(fn () => $connections() === 0, 'the connection to close');
    }

    public function testARetiredConnectionsAlarmDoesNotStickToHealth(): void
    {
        [$toBroker, $queue] = [new Proxy(5672), $this->queue()];
        $gateway = new Gateway("amqp://127.0.0.1:$toBroker->port");
        [$hasty, $patient] = [self::session($gateway), self::session($gateway)];
        // Opens both channels, so that the broker has nothing more to say.
        array_map(fn (RpcClient $client) => $client->publish($queue), [$hasty, $patient]);
        $toBroker->at(Proxy::UP, 'held', Proxy::HOLD);
        $request = RpcClient::publishRequest($queue, 'held');
        $patient->send($request, headers: ['x-json-rpc-timeout' => 3000]);
        Wait::until($toBroker->triggered(...), 'the message');
        $hasty->post($request, headers: ['x-json-rpc-timeout' => 500]);
        Wait::until(fn () => substr_count($gateway->process->errors(), 'broker connected') === 2, 'a new connection');

        self::broker()->admin()->raiseAlarm();
        try {
            $toBroker->release();
            $isBlocked = fn () => str_contains(implode(array_column($toBroker->turns(), 1)), 'low on memory');
            Wait::until($isBlocked, 'the old connection to be blocked');
            $patient->response();
        } finally {
            self::broker()->admin()->clearAlarm();
        }

        self::assertSame(200, $hasty->get('/healthz')->status());
    }
}
