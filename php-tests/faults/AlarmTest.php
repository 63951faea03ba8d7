<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Faults;

use VorpalBunny\Tests\Rig\Route;
use VorpalBunny\{UnavailableException, UnconfirmedException};

/** A broker that is short of memory or disk stops reading from publishers. */
final class AlarmTest extends FaultTestCase
{
    public static function alarms(): iterable
    {
        return self::onEachRoute(['memory' => ['memory'], 'disk' => ['disk']]);
    }

    protected function tearDown(): void
    {
        array_map(self::broker()->admin()->clearAlarm(...), ['memory', 'disk']);
        parent::tearDown();
    }

    /** @dataProvider alarms */
    public function testPublishesFailAtOnceWithTheReasonAndResumeByThemselves(Route $route, string $resource): void
    {
        [$bunny, $queue] = [$this->warm(self::url($route, $user = self::user()), callTimeout: 1), $this->queue()];
        $publish = fn (string $body) => fn () => $bunny->publish('', $queue, $body);
        $failsAtOnce = fn () => self::assertTakes(
            0,
            self::SLACK,
            fn () => self::assertThrows(UnavailableException::class, $publish('not sent'), $resource),
        );
        self::broker()->admin()->raiseAlarm($resource);

        // The broker tells a connection of an alarm only once it has published.
        $first = fn () => self::assertThrows(UnconfirmedException::class, $publish('in flight'), $resource);
        self::assertTakes(0, 1 + self::SLACK, $first);
        $failsAtOnce();
        // Beyond the pause that follows any timeout.
        usleep(1_200_000);
        $failsAtOnce();
        self::assertCount(1, self::broker()->admin()->connections($user));

        self::broker()->admin()->clearAlarm($resource);
        self::repeatPast([UnavailableException::class], $publish('resumed'), 3);
        self::assertQueueHolds(['in flight', 'resumed'], $queue);
    }

    public function testConsumingGoesOnSoThatTheAlarmCanClear(): void
    {
        self::observer()->publish($queue = $this->queue(), self::numbers(50));
        $bunny = $this->warm(self::url(user: self::user()), callTimeout: 0.5);
        self::broker()->admin()->raiseAlarm();
        self::assertThrows(UnconfirmedException::class, fn () => $bunny->publish('', $this->queue(), 'blocked'));

        self::assertSame(50, $bunny->consume($queue, fn () => null, limit: 50, seconds: 10));

        self::assertQueueHolds([], $queue);
    }
}
