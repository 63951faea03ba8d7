<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Deferred;

use VorpalBunny;
use VorpalBunny\{FlushException, UnavailableException};
use VorpalBunny\Tests\Rig\{BrokerTestCase, Memory, Php, Proxy, Route, Sandbox, Size};

/**
 * At most 10,000 messages or 64 MiB are unsettled, and none of them vanishes unreported.
 *
 * @group one-stack
 */
final class WindowTest extends BrokerTestCase
{
    /** @dataProvider routes */
    public function testFailuresTakeRoomUntilTheyAreReported(Route $route): void
    {
        [$bunny, $queue] = [new VorpalBunny(self::url($route)), $this->queue()];

        self::assertSame(10_000, self::deferUntilFull($bunny, 'unbound'));

        self::assertSame(range(0, 9999), array_column(self::failures($bunny), 'index'));
        $bunny->publishDeferred('', $queue, 'room again');
        self::assertSame(1, $bunny->flush());
    }

    /** @dataProvider routes */
    public function testFailuresOfObjectsThatAreGoneAreLoggedToMakeRoom(Route $route): void
    {
        $script = Php::start(<<<'PHP'
            for ($count = 0; $count < 10_000; $count++) {
                (new VorpalBunny($url))->publishDeferred('', 'unbound', 'x');
            }
            (new VorpalBunny($url))->publishDeferred('', $queue, 'taken');
            PHP, ['url' => self::url($route), 'queue' => $queue = $this->queue()]);
        $script->wait();

        self::assertSame(10_000, substr_count($script->errors(), 'a deferred message failed'));
        self::assertQueueHolds(['taken'], $queue);
    }

    /** @dataProvider routes */
    public function testWithNoBrokerEveryMessageTakenIsReportedAsNotSent(Route $route): void
    {
        $bunny = new VorpalBunny($route->url(Sandbox::freePort()), call_timeout: 1);

        $taken = self::assertTakes(0, 10, fn () => self::deferUntilFull($bunny, 'any'));

        $causes = array_map(get_class(...), array_column(self::failures($bunny), 'exception'));
        self::assertSame([UnavailableException::class => $taken], array_count_values($causes));
    }

    public function testAFullWindowOfFailuresFitsTheUsualMemoryLimitDeepInAFramework(): void
    {
        $reported = Php::evaluate(<<<'PHP'
            $bunny = new VorpalBunny($url);
            array_map(fn () => $bunny->publishDeferred('', 'any', 'x'), range(1, 10_000));
            $deep = array_reduce(range(1, 50), fn ($inner) => fn () => $inner(), $bunny->flush(...));
            try { $deep(); } catch (VorpalBunny\FlushException $failed) { return count($failed->failures); }
            PHP, ['url' => Route::Amqp->url(Sandbox::freePort())], ['memory_limit' => '128M']);

        self::assertSame(10_000, $reported);
    }

    public static function windows(): iterable
    {
        return self::onEachRoute(['by number' => [10, 10_000, 10_000], 'by size' => [1 << 20, 63, 64]]);
    }

    /** @dataProvider windows */
    public function testWithNoConfirmsTheWindowFills(Route $route, int $size, int $atLeast, int $atMost): void
    {
        [$proxy, $queue] = [new Proxy(self::port($route)), $this->queue()];
        (new VorpalBunny($url = self::url($route, via: $proxy)))->publish('', $this->queue(), str_pad('warm', $size));
        $bunny = new VorpalBunny($url, call_timeout: 1);
        $proxy->now(Proxy::STALL, Proxy::UP);
        $before = Memory::of();

        $taken = self::assertTakes(0, 5, fn () => self::deferUntilFull($bunny, $queue, $size));

        self::assertLessThan(80 << 20, Memory::of() - $before);
        self::assertContains($taken, range($atLeast, $atMost));
        $proxy->release();
        self::assertAccountedFor($taken, $bunny, $queue);
    }

    /** @dataProvider routes */
    public function testWithTheBrokerBlockedTheCallerIsTold(Route $route): void
    {
        [$bunny, $queue] = [new VorpalBunny(self::url($route, self::user()), call_timeout: 1), $this->queue()];

        self::broker()->admin()->raiseAlarm();
        try {
            $taken = self::assertTakes(0, 10, fn () => self::deferUntilFull($bunny, $queue));
        } finally {
            self::broker()->admin()->clearAlarm();
        }

        self::assertAccountedFor($taken, $bunny, $queue);
    }

    /** @dataProvider routes */
    public function testManyRowsGoThroughInConstantMemory(Route $route): void
    {
        [$rows, $queue] = [Size::of(100_000, 5_000_000), $this->queue(['x-queue-mode' => 'lazy'])];

        $marks = Memory::marks(<<<'PHP'
            $bunny = new VorpalBunny($url, call_timeout: 60);
            $mark();
            for ($row = 1; $row <= $rows; $row++) {
                $bunny->publishDeferred('', $queue, str_pad("row $row", 256));
                $row % ($rows / 20) || $mark();
            }
            $bunny->flush() === $rows or exit(1);
            PHP, ['url' => self::url($route)] + compact('queue', 'rows'));

        self::assertLessThan(16 << 20, max($marks) - $marks[0]);
        self::assertSame($rows, self::observer()->count($queue));
    }

    /** Returns how many were taken. Each body starts with its index. */
    private static function deferUntilFull(VorpalBunny $bunny, string $queue, int $size = 10): int
    {
        $taken = 0;
        self::assertThrows(UnavailableException::class, function () use ($bunny, $queue, $size, &$taken): void {
            for (; $taken <= 10_000 && $taken * $size <= 64 << 20; $taken++) {
                $bunny->publishDeferred('', $queue, str_pad("$taken", $size));
            }
        });
        return $taken;
    }

    private static function failures(VorpalBunny $bunny): array
    {
        try {
            $bunny->flush();
            return [];
        } catch (FlushException $exception) {
            return $exception->failures;
        }
    }

    /** Each message that was taken has arrived or is reported, and none arrived that was not sent. */
    private static function assertAccountedFor(int $taken, VorpalBunny $bunny, string $queue): void
    {
        $reported = array_column(self::failures($bunny), 'exception', 'index');
        $notSent = array_filter($reported, fn (\Throwable $cause) => $cause instanceof UnavailableException);
        $arrived = array_flip(array_map(intval(...), self::observer()->bodies($queue)));

        self::assertEqualsCanonicalizing(range(0, $taken - 1), array_keys($arrived + $reported));
        self::assertSame([], array_intersect_key($arrived, $notSent));
    }
}
