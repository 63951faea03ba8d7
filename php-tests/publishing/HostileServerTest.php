<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Publishing;

use VorpalBunny;
use VorpalBunny\Tests\Rig\{BrokerTestCase, Canned, Plugin, Route};
use VorpalBunny\{UnavailableException, UnconfirmedException};

/**
 * Nothing that a server sends crashes or hangs the worker, or passes for a confirm.
 *
 * @group one-stack
 */
final class HostileServerTest extends BrokerTestCase
{
    public static function greetings(): iterable
    {
        return self::onEachRoute([
            'silence' => [''],
            'noise' => [str_repeat(hash('sha512', 'noise', true), 100)],
            'another AMQP version' => ["AMQP\0\1\0\0"],
            'a frame of 4 GB' => ["\1\0\0\xFF\xFF\xFF\xFF\0\x0A\0\x0A"],
            'a frame with a wrong end' => ["\1\0\0\0\0\0\4\0\x0A\0\x0A\0"],
            'a cut-off method' => ["\1\0\0\0\0\0\4\0\x0A\0\x0A\xCE"],
            'a confirm for a greeting' => ["\1\0\1\0\0\0\x0D\0\x3C\0\x50" . pack('JC', 1, 0) . "\xCE"],
            'a web page' => [Canned::http('<html>RabbitMQ Management</html>')],
            'endless headers' => ["HTTP/1.1 200 OK\r\n" . str_repeat("Header: value\r\n", 20_000)],
            'a token that breaks out of the path' => [Canned::http('{"result":{"service":"a b\r\n\u00e9"}}')],
        ]);
    }

    /** @dataProvider greetings */
    public function testABadGreetingIsNotSent(Route $route, string $greeting): void
    {
        $server = new Canned($greeting);

        $this->assertFailsInTime(
            UnavailableException::class,
            new VorpalBunny($route->url($server->port), call_timeout: 0.3),
        );

        self::assertStringNotContainsString('the message', $server->received());
    }

    public static function answersToACommit(): array
    {
        return [
            'silence' => [''],
            'no JSON' => [Canned::http('OK')],
            'no result' => [Canned::http('{"version":"1.1","id":1}')],
            'deep JSON' => [Canned::http('{"result":' . str_repeat('[', 100_000))],
            'an unfinished body' => ["HTTP/1.1 200 OK\r\nContent-Length: 1000000000000\r\n\r\n{"],
            'a redirect' => ["HTTP/1.1 302 Found\r\nLocation: /rpc/rabbitmq\r\nContent-Length: 0\r\n\r\n"],
            'the timeout of a reverse proxy' => [Canned::http('<html></html>', '504 Gateway Timeout')],
        ];
    }

    /** @dataProvider answersToACommit */
    public function testABadAnswerIsNoConfirm(string $answer): void
    {
        $plugin = new Plugin();
        (new VorpalBunny($plugin->url()))->publish('', 'test', 'warm');
        $plugin->answer('tx.commit', $answer);

        $this->assertFailsInTime(UnconfirmedException::class, new VorpalBunny($plugin->url(), call_timeout: 0.5));
    }

    private function assertFailsInTime(string $class, VorpalBunny $bunny): void
    {
        self::assertTakes(
            0,
            2,
            fn () => self::assertThrows($class, fn () => $bunny->publish('', 'test', 'the message')),
        );
    }
}
