<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Faults;

use VorpalBunny;
use VorpalBunny\Tests\Rig\{Canned, Firewall, Fpm, Php, Proxy, Route, Sandbox, Size};
use VorpalBunny\{UnavailableException, UnconfirmedException};

/**
 * Whatever stalls, a call ends at its deadline, and the calls after it do not wait at all.
 *
 * @group one-stack
 */
final class DeadlineTest extends FaultTestCase
{
    public static function calls(): iterable
    {
        yield from self::onEachLink([
            'publish' => [fn (VorpalBunny $bunny) => $bunny->publish('', 'any', 'x')],
            'topology' => [fn (VorpalBunny $bunny) => $bunny->inspectQueue('any')],
        ]);
        yield 'subscribe' => [Link::WorkerToBroker, fn (VorpalBunny $bunny) => $bunny->subscribe('any')];
    }

    /** @dataProvider calls */
    public function testABlackHoleOnTheFirstConnect(Link $link, callable $call): void
    {
        $this->firewall = Firewall::blackHole($port = Sandbox::freePort());
        $bunny = new VorpalBunny($this->address($link, "127.0.0.1:$port"), call_timeout: 0.5);

        self::assertTimesOut(0.5, UnavailableException::class, fn () => $call($bunny));
    }

    /** @dataProvider links */
    public function testABlackHoleUnderAWorkingSession(Link $link): void
    {
        [$bunny, $queue] = [$this->warm($this->address($link), callTimeout: 1), $this->queue()];
        $this->firewall = Firewall::blackHole($this->proxy->port);

        self::assertTimesOut(1, UnconfirmedException::class, fn () => $bunny->publish('', $queue, 'x'));
    }

    /** @dataProvider routes */
    public function testAResolverThatNeverAnswers(Route $route): void
    {
        $resolver = stream_socket_server('udp://127.0.0.1:53', flags: STREAM_SERVER_BIND);
        $name = self::name('unanswered') . '.test';
        $bunny = new VorpalBunny(str_replace('127.0.0.1', $name, self::url($route)), call_timeout: 0.5);

        self::assertTimesOut(0.5, UnavailableException::class, fn () => $bunny->publish('', 'any', 'x'), $name);

        fclose($resolver);
    }

    /**
     * @testWith ["amqps"]
     *           ["https"]
     */
    public function testATlsHandshakeThatStalls(string $scheme): void
    {
        $silent = new Canned();
        $bunny = new VorpalBunny("$scheme://127.0.0.1:$silent->port", call_timeout: 1);

        self::assertTimesOut(1, UnavailableException::class, fn () => $bunny->publish('', 'any', 'x'));
    }

    /** @dataProvider links */
    public function testAPeerThatStopsReadingInMidMessage(Link $link): void
    {
        [$bunny, $queue, $body] = [$this->warm($this->address($link), 1), $this->queue(), str_repeat('x', 15 << 20)];
        $this->proxy->now(Proxy::STALL, Proxy::UP);

        self::assertTimesOut(1, UnconfirmedException::class, fn () => $bunny->publish('', $queue, $body));
    }

    /** @dataProvider routes */
    public function testThePauseGrowsWithEachTimeoutAndEndsWithASuccess(Route $route): void
    {
        $bunny = new VorpalBunny($url = self::url($route, self::user()), call_timeout: 0.3);
        $this->firewall = Firewall::blackHole(self::port($route));

        $this->secondsUntilItTriesAgain($bunny);
        foreach (array_slice([1, 2, 3, 4, 5, 5], 0, Size::of(2, 6)) as $pause) {
            self::assertEqualsWithDelta($pause, $this->secondsUntilItTriesAgain($bunny), 0.45);
        }

        $this->firewall = null;
        sleep(Size::of(3, 5));
        $this->warm($url);
        $this->firewall = Firewall::blackHole(self::port($route));
        $this->secondsUntilItTriesAgain($bunny);
        self::assertEqualsWithDelta(1, $this->secondsUntilItTriesAgain($bunny), 0.45);
    }

    /** @dataProvider links */
    public function testAPoolOfEightKeepsServingPagesWhileTheBrokerIsBlackHoled(Link $link): void
    {
        $fpm = new Fpm(8);
        $page = $fpm->page(Php::define(['url' => $this->address($link), 'queue' => $this->queue()]) . <<<'PHP'
            try {
                (new VorpalBunny($url, call_timeout: (float) $_GET['deadline']))->publish('', $queue, 'x');
                echo 'confirmed';
            } catch (VorpalBunny\UnavailableException | VorpalBunny\UnconfirmedException) {
                echo 'served without';
            }
            PHP);
        $load = function (float $seconds, float $deadline) use ($fpm, $page): array {
            $queries = (function (float $end) use ($deadline): \Generator {
                while (microtime(true) < $end) {
                    yield compact('deadline');
                }
            })(microtime(true) + $seconds);
            return array_count_values(iterator_to_array($fpm->getMany($page, $queries)));
        };
        self::assertSame(['confirmed'], array_keys($load(0.2, 5)));

        $this->firewall = Firewall::blackHole($this->proxy->port);
        $pages = self::assertTakes(2.5, 3 + 2 * self::SLACK, fn () => $load(2.5, 0.5));

        self::assertSame(['served without'], array_keys($pages));
        // Had each waited for its deadline, there would be 40.
        self::assertGreaterThan(200, $pages['served without']);
    }

    /** Calls until a call waits for its deadline, and returns for how long the calls before it failed at once. */
    private function secondsUntilItTriesAgain(VorpalBunny $bunny): float
    {
        for ($start = microtime(true); microtime(true) < $start + 10; usleep(20_000)) {
            $called = microtime(true);
            try {
                $bunny->publish('', 'any', 'x');
            } catch (UnavailableException | UnconfirmedException) {
                if (microtime(true) - $called > 0.23) {
                    return $called - $start;
                }
            }
        }
        self::fail('It never tried again');
    }
}
