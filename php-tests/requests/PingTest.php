<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Requests;

use VorpalBunny;
use VorpalBunny\{AuthenticationException, UnavailableException};
use VorpalBunny\Tests\Rig\{BrokerTestCase, Gateway, Plugin, Proxy, Route, Sandbox, Wait};

final class PingTest extends BrokerTestCase
{
    /** @dataProvider routes */
    public function testItNeedsNoPermissionAndFillsNoLog(Route $route): void
    {
        self::broker()->admin()->permit($user = self::user(), configure: '^$', write: '^$', read: '^$');
        $bunny = new VorpalBunny(self::url($route, $user));

        array_map(fn () => $bunny->ping(), range(1, 20));

        self::assertCount(1, self::broker()->admin()->connections($user));
        self::assertLessThanOrEqual(1, substr_count(self::broker()->log(), "refused for user '$user'"));
    }

    /** @dataProvider routes */
    public function testItLeavesNoMessageAndCountsAsNoDroppedOne(Route $route): void
    {
        $dropped = fn () => self::broker()->evaluate('lists:sum([maps:get(messages_unroutable_dropped_total, All, 0)
            || All <- maps:values(rabbit_global_counters:overview())])');
        [$bunny, $before] = [new VorpalBunny(self::url($route)), $dropped()];

        array_map(fn () => $bunny->ping(), range(1, 5));
        self::assertSame($before, $dropped());

        $bunny->publish('', 'nobody', 'x', mandatory: false);
        self::assertEquals($before + 1, $dropped());
    }

    /** @dataProvider routes */
    public function testItFollowsTheBrokerThroughSilenceAndAnOutage(Route $route): void
    {
        $toBroker = new Proxy(5672, $port = Sandbox::freePort());
        $gateway = new Gateway("amqp://127.0.0.1:$port");
        $url = $route->url($route === Route::Amqp ? $port : $gateway->port);
        (new VorpalBunny($url, call_timeout: 20))->ping();

        $toBroker->now(Proxy::HOLD);
        $ping = (new VorpalBunny($url, call_timeout: 0.5))->ping(...);
        self::assertTakes(0.4, 2, fn () => self::assertThrows(UnavailableException::class, $ping, 'timed out'));

        unset($toBroker);
        self::assertThrows(UnavailableException::class, (new VorpalBunny($url, call_timeout: 1))->ping(...), ":$port");

        $toBroker = new Proxy(5672, $port);
        (new VorpalBunny($url, call_timeout: 20))->ping();
    }

    /** @dataProvider routes */
    public function testItSeesAnAlarmThatNoPublishHasMet(Route $route): void
    {
        [$bunny, $queue] = [new VorpalBunny(self::url($route, self::user()), call_timeout: 20), $this->queue()];
        $bunny->ping();

        self::broker()->admin()->raiseAlarm();
        try {
            $fails = fn () => self::assertThrows(UnavailableException::class, $bunny->ping(...), 'memory');
            self::assertTakes(0, 5, fn () => [$fails(), $fails()]);
        } finally {
            self::broker()->admin()->clearAlarm();
        }

        Wait::until(function () use ($bunny) {
            try {
                return $bunny->ping() === null;
            } catch (UnavailableException) {
                return false;
            }
        }, 'the alarm to end');
        $bunny->publish('', $queue, 'after');
        self::assertQueueHolds(['after'], $queue);
    }

    /** @dataProvider routes */
    public function testAWrongPassword(Route $route): void
    {
        $bunny = new VorpalBunny($route->url(self::port($route), $user = self::user(), 'wrong'));

        self::assertThrows(AuthenticationException::class, $bunny->ping(...), $user);
    }

    public function testThroughThePlugin(): void
    {
        $bunny = new VorpalBunny(($plugin = new Plugin())->url(), call_timeout: 0.5);

        $bunny->ping();
        $bunny->ping();

        self::assertSame(['open', 'tx.select', 'tx.select', 'tx.select'], $plugin->methods());
        unset($plugin);
        self::assertThrows(UnavailableException::class, $bunny->ping(...));
    }
}
