<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Publishing;

use VorpalBunny;
use VorpalBunny\{AuthenticationException, NackException, RefusedException, UnavailableException, UnroutableException};
use VorpalBunny\Tests\Rig\{Broker, BrokerTestCase, Route, Sandbox};

/** Each refusal is its own exception, names its cause, and leaves the session usable. */
final class RefusalTest extends BrokerTestCase
{
    /** @dataProvider routes */
    public function testMissingExchange(Route $route): void
    {
        $this->assertRefused(self::url($route), ['exchange' => 'no-such'], RefusedException::class, 404, 'no-such');
    }

    /** @dataProvider routes */
    public function testUnroutableMessage(Route $route): void
    {
        $arguments = ['exchange' => 'amq.direct', 'routing_key' => 'unbound'];

        $this->assertRefused(self::url($route), $arguments, UnroutableException::class, 312, 'amq.direct', 'unbound');
    }

    /** @dataProvider routes */
    public function testUnroutableMessageMayBeDropped(Route $route): void
    {
        self::assertTrue((new VorpalBunny(self::url($route)))->publish('amq.direct', 'unbound', 'x', mandatory: false));
    }

    /** @dataProvider routes */
    public function testFullQueue(Route $route): void
    {
        $bunny = new VorpalBunny(self::url($route));
        $queue = $this->queue(['x-max-length' => 1, 'x-overflow' => 'reject-publish']);
        $bunny->publish('', $queue, 'fits');

        self::assertThrows(NackException::class, fn () => $bunny->publish('', $queue, 'too many'), $queue);

        self::assertQueueHolds(['fits'], $queue);
        $bunny->publish('', $queue, 'fits again');
        self::assertQueueHolds(['fits again'], $queue);
    }

    /** @dataProvider routes */
    public function testBodyOverTheBrokersLimit(Route $route): void
    {
        $arguments = ['message' => str_repeat('x', Broker::MAX_MESSAGE_SIZE + 1)];

        $this->assertRefused(self::url($route), $arguments, RefusedException::class, 406, 'size');
    }

    /** @dataProvider routes */
    public function testForeignUserId(Route $route): void
    {
        $arguments = ['properties' => ['user_id' => 'somebody']];

        $this->assertRefused(self::url($route), $arguments, RefusedException::class, 406, 'user_id');
    }

    /** @dataProvider routes */
    public function testForbiddenExchange(Route $route): void
    {
        self::broker()->admin()->permit($user = self::user(), write: '^amq\.default$');

        $arguments = ['exchange' => 'amq.topic'];
        $this->assertRefused(self::url($route, $user), $arguments, RefusedException::class, 403, 'amq.topic');
    }

    /** @dataProvider routes */
    public function testExchangeThatIsDeletedInMidSession(Route $route): void
    {
        $bunny = new VorpalBunny(self::url($route));
        $bunny->declareExchange($exchange = self::name('exchange'));
        $bunny->publish($exchange, '', 'x', mandatory: false);
        self::observer()->onChannel(fn ($channel) => $channel->exchange_delete($exchange));

        $this->assertRefused(self::url($route), ['exchange' => $exchange], RefusedException::class, 404, $exchange);
    }

    /** @dataProvider routes */
    public function testWrongPassword(Route $route): void
    {
        [$user, $queue] = [self::user(), $this->queue()];
        $right = new VorpalBunny(self::url($route, $user));
        $wrong = new VorpalBunny($route->url(self::port($route), $user, 'wrong'), call_timeout: 20);
        $right->publish('', $queue, 'before');

        self::assertThrows(AuthenticationException::class, fn () => $wrong->publish('', $queue, 'x'), $user);

        $right->publish('', $queue, 'after');
        self::assertQueueHolds(['before', 'after'], $queue);
    }

    /** @dataProvider routes */
    public function testMissingVhost(Route $route): void
    {
        $bunny = new VorpalBunny(self::url($route), vhost: $vhost = self::name('vhost'));
        $publish = fn () => $bunny->publish('', 'any', 'x', mandatory: false);

        self::assertThrows(AuthenticationException::class, $publish, $vhost);

        self::broker()->admin()->addVhost($vhost, 'guest');
        self::assertTrue($publish());
    }

    /** @dataProvider routes */
    public function testNothingListeningFailsAtOnce(Route $route): void
    {
        $bunny = new VorpalBunny($route->url($port = Sandbox::freePort()), call_timeout: 20);

        foreach ([fn () => $bunny->publish('', 'any', 'x'), fn () => $bunny->declareQueue('any')] as $call) {
            self::assertTakes(
                0,
                2,
                fn () => self::assertThrows(UnavailableException::class, $call, ":$port", 'refused'),
            );
        }
    }

    private function assertRefused(string $url, array $arguments, string $class, int $code, string ...$cause): void
    {
        [$bunny, $queue] = [new VorpalBunny($url, call_timeout: 30), $this->queue()];
        $arguments += ['exchange' => '', 'routing_key' => $queue, 'message' => 'bad'];
        $bunny->publish('', $queue, 'before');

        $refusal = self::assertThrows($class, fn () => $bunny->publish(...$arguments), ...$cause);

        self::assertSame([$code, __FILE__], [$refusal->getCode(), $refusal->getFile()]);
        $bunny->publish('', $queue, 'after');
        self::assertQueueHolds(['before', 'after'], $queue);
    }
}
