<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Delay;

use VorpalBunny\Dispatcher;
use VorpalBunny\Tests\Rig\{Proxy, Route};

/** A delayed message is never early, and at most a second late. */
final class TimingTest extends DelayTestCase
{
    /** @dataProvider routes */
    public function testManyDelaysShareAFewQueues(Route $route): void
    {
        [$bunny, $queue] = [$this->bunny($route), $this->queue()];
        $bunny->publish('', $queue, 'builds the ladder', ['delay' => 60]);

        for ($delay = 3.9; $delay > 1; $delay -= 0.0625) {
            $bunny->publishDeferred('', $queue, self::dueIn($delay), compact('delay'));
        }

        self::assertOnTime(self::receive($queue, $bunny->flush()));
        self::assertCount(9 + 1, $this->ladderQueues());
    }

    /** @dataProvider routes */
    public function testEachCallAndEachKindOfDelay(Route $route): void
    {
        [$bunny, [$exchange, $queue]] = [$this->bunny($route), $this->boundQueue('order.#')];
        $events = new Dispatcher($bunny, $exchange);
        $bunny->publish($exchange, 'order.paid', 'builds the ladder', ['delay' => 60]);

        $bunny->publish($exchange, 'order.paid', self::dueIn(2), ['delay' => 2]);
        $bunny->publish($exchange, 'order.paid', self::dueIn(1.5), [' Delay' => 1.5]);
        $events->dispatch('order.paid', self::dueIn(2), ['delay' => new \DateInterval('PT2S')]);
        $due = (new \DateTime('+1900 msec'))->setTimezone(new \DateTimeZone('Asia/Kathmandu'));
        $bunny->publishDeferred($exchange, 'order.paid', $due->format('U.u'), ['delay' => $due]);
        $bunny->flush();

        self::assertOnTime(self::receive($queue, 4));
    }

    /** @dataProvider routes */
    public function testNoDelayOrADateThatHasPassedGoesStraightThere(Route $route): void
    {
        $queue = $this->queue();

        foreach ([null, 0, new \DateTime('1960-01-01'), new \DateInterval('PT0S')] as $delay) {
            $this->bunny($route)->publish('', $queue, 'x', compact('delay'));
        }

        self::assertSame([4, []], [self::observer()->count($queue), $this->ladderQueues()]);
    }

    /** @dataProvider routes */
    public function testAYear(Route $route): void
    {
        $this->bunny($route)->publish('', $this->queue(), 'x', ['delay' => new \DateInterval('P1Y')]);

        self::assertCount(28 + 1, $this->ladderQueues());
        self::observer()->waitForCount("$this->prefix.16777216000ms", 1);
    }

    public function testAnExpirationDoesNotReleaseItEarly(): void
    {
        [$bunny, $queue] = [$this->bunny(), $this->queue()];
        $bunny->publish('', $queue, 'builds the ladder', ['delay' => 60]);

        $bunny->publish('', $queue, self::dueIn(1), ['delay' => 1, 'expiration' => 1]);

        self::assertOnTime(self::receive($queue));
    }

    public function testNoPriorityHoldsUpAnother(): void
    {
        [$bunny, $queue] = [$this->bunny(), $this->queue()];
        foreach ([0, 9] as $priority) {
            $bunny->publish('', $queue, 'builds the ladder', ['delay' => 60, 'priority' => $priority]);
        }

        foreach ([[null, 0, 5], [4, 9, 200]] as $wave => $priorities) {
            usleep($wave * 1_500_000);
            foreach ($priorities as $priority) {
                $bunny->publish('', $queue, self::dueIn(4), ['delay' => 4, 'priority' => $priority]);
            }
        }

        self::assertOnTime(self::receive($queue, 6));
    }

    /** @dataProvider routes */
    public function testOnceTheLadderStandsEvenANewSessionTakesOneRoundTrip(Route $route): void
    {
        [$proxy, $queue] = [new Proxy(self::port($route)), $this->queue()];
        $this->bunny()->publish('', $queue, 'builds the ladder', ['delay' => 1800]);
        ($bunny = $this->bunny($route, via: $proxy))->inspectQueue($queue);
        $proxy->turns();

        foreach ([1800, 61, 999.9] as $delay) {
            $bunny->publish('', $queue, 'x', compact('delay'));
        }

        self::assertCount(3, array_keys(array_column($proxy->turns(), 0), Proxy::UP));
    }
}
