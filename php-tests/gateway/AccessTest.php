<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Gateway;

use VorpalBunny;
use VorpalBunny\AuthenticationException;
use VorpalBunny\Tests\Rig\{Gateway, Process};

final class AccessTest extends GatewayTestCase
{
    public function testAWrongPasswordNeverRidesOnTheRightOnesConnection(): void
    {
        $right = self::session(user: $user = self::user(), password: self::PASSWORD);
        $wrong = new RpcClient(self::gateway()->port);

        foreach (['', 'wrong', self::PASSWORD . ' ', strtoupper(self::PASSWORD)] as $password) {
            self::assertError(401, $wrong->open($user, $password), $user);
        }
        self::assertError(401, $wrong->open($user, self::PASSWORD, vhost: 'no-such'), 'no-such');

        self::assertConfirmed($right->publish($this->queue()));
        self::assertCount(1, self::broker()->admin()->connections($user));
    }

    public function testPublishingNeedsASession(): void
    {
        [$client, $queue] = [new RpcClient(self::gateway()->port), $this->queue()];
        $nearlyAToken = substr(self::session()->path, 0, -1);

        foreach ([RpcClient::FACTORY, '/rpc/', $nearlyAToken, '/rpc/' . str_repeat('0', 32)] as $client->path) {
            self::assertError(404, $client->publish($queue));
        }

        self::assertQueueHolds([], $queue);
    }

    public function testGuestIsRefusedFromAnotherMachine(): void
    {
        // An address of the sandbox's own that is not a loopback one.
        Process::run(['ip', 'address', 'replace', ($address = '192.0.2.1') . '/32', 'dev', 'lo']);
        [$gateway, $queue] = [new Gateway(host: $address), $this->queue()];
        $url = "http://$address:$gateway->port";
        $publish = fn (string ...$login) => (new VorpalBunny($url, null, ...$login))->publish('', $queue, 'x');

        self::assertError(403, (new RpcClient($gateway->port, $address))->open(), 'guest');
        self::assertThrows(AuthenticationException::class, $publish, 'guest');

        self::assertTrue($publish(self::user(), self::PASSWORD));
    }

    public static function signsOfAProxy(): array
    {
        return [
            [['Host' => 'queue.example']],
            [['Host' => '192.0.2.1:443']],
            [['Host' => 'localhost.example']],
            [['Forwarded' => 'for=192.0.2.7']],
            [['Via' => '1.1 varnish']],
            [['X-Real-IP' => '192.0.2.7']],
            [['X-Forwarded-For' => '127.0.0.1']],
            [['X-Forwarded-Proto' => 'https']],
            [['CF-Connecting-IP' => '192.0.2.7']],
        ];
    }

    /** @dataProvider signsOfAProxy */
    public function testGuestIsRefusedThroughAProxyOnThisMachine(array $headers): void
    {
        $open = fn (string ...$login) => (new RpcClient(self::gateway()->port))
            ->post(RpcClient::request('open', [...$login, 300, '/']), headers: $headers)->json();

        self::assertError(403, $open('guest', 'guest'), 'guest', key($headers));
        self::assertArrayHasKey('result', $open(self::user(), self::PASSWORD));
    }

    /** With nothing but proxy_pass, nginx names its upstream as the host and adds no header. */
    public function testGuestIsRefusedAsNginxPassesItOnByDefault(): void
    {
        [$client, $open] = [new RpcClient(self::gateway()->port), RpcClient::request('open', ['guest', 'guest'])];

        $client->write(str_replace('HTTP/1.1', 'HTTP/1.0', $client->head(strlen($open))) . $open);

        self::assertError(403, $client->response()->json(), 'guest', 'HTTP/1.0');
    }

    public function testGuestIsServedUnderEachNameOfThisMachine(): void
    {
        $open = RpcClient::request('open', ['guest', 'guest']);
        foreach (['localhost', 'LocalHost.:15670', '127.0.0.2:1', '[::1]:15670'] as $host) {
            $reply = (new RpcClient(self::gateway()->port))->post($open, headers: ['Host' => $host])->json();
            self::assertArrayHasKey('result', $reply, $host);
        }
    }

    public static function browserHeaders(): array
    {
        return [[['Origin' => 'http://shop.example']], [['Origin' => 'null']], [['Sec-Fetch-Site' => 'same-origin']]];
    }

    /** @dataProvider browserHeaders */
    public function testABrowserIsRefused(array $headers): void
    {
        [$client, $queue] = [self::session(), $this->queue()];
        $open = RpcClient::request('open', ['guest', 'guest', 300, '/']);

        self::assertError(
            403,
            (new RpcClient(self::gateway()->port))->post($open, headers: $headers)->json(),
            'browser',
        );
        self::assertError(403, $client->post(RpcClient::publishRequest($queue, 'x'), headers: $headers)->json());

        self::assertQueueHolds([], $queue);
    }

    public function testNoPasswordOrTokenIsLoggedOrCountedOrQuoted(): void
    {
        $client = self::session($gateway = new Gateway(), $user = self::user(), self::PASSWORD);
        $malformed = [[$user, self::PASSWORD], [$user, 'x', self::PASSWORD, '/'], [$user, [self::PASSWORD], 1, '/']];

        $replies = [
            $client->publish('key', exchange: 'no-such'),
            $client->open('nobody', self::PASSWORD),
            $client->invoke('close'),
            ...array_map(
                fn ($login) => $client->post(RpcClient::request('open', $login), RpcClient::FACTORY)->body,
                $malformed,
            ),
        ];

        $shown = json_encode($replies) . $client->get('/metrics')->body . $client->get('/healthz')->body;
        $gateway->stop();
        $shown .= $gateway->process->errors() . $gateway->process->output();
        self::assertStringNotContainsString(self::PASSWORD, $shown);
        self::assertStringNotContainsStringIgnoringCase(basename($client->path), $shown);
    }
}
