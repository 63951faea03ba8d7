<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Publishing;

use VorpalBunny\Tests\Rig\{BrokerTestCase, Memory, Route, Size};

final class MemoryTest extends BrokerTestCase
{
    /** @dataProvider routes */
    public function testASessionIsSmallAlsoAfterALargeMessage(Route $route): void
    {
        [$before, $warm, $afterLarge] = Memory::marks(<<<'PHP'
            $bunny = new VorpalBunny($url, call_timeout: 30);
            $mark();
            $bunny->publish('', $queue, 'small');
            $mark();
            $bunny->publish('', $queue, str_repeat("\xFF", 10_000_000));
            $mark();
            PHP, ['url' => self::url($route), 'queue' => $this->queue()]);

        self::assertLessThan(256 << 10, $warm - $before);
        self::assertLessThan(256 << 10, $afterLarge - $before);
    }

    /** @dataProvider routes */
    public function testPublishingLeaksNothing(Route $route): void
    {
        [$warm, $after] = Memory::marks(<<<'PHP'
            $run = function (int $count) use ($url, $queue) {
                for ($n = 0; $n < $count; $n++) {
                    $bunny = new VorpalBunny($url, call_timeout: 30);
                    $properties = ['delivery_mode' => 1, 'headers' => ['n' => [$n, "$n", new DateTime()]]];
                    $bunny->publish('', $queue, "row $n", $properties);
                    try { $bunny->publish('', $queue, 'x', ['priority' => -1 - $n]); } catch (Exception) {}
                    try { $n % 10 || $bunny->publish('', "unbound $n", 'x'); } catch (Exception) {}
                    VorpalBunny::sessions();
                }
            };
            // The heap can take one step of 64 KiB or more in the first few thousand, and then stays level.
            $run(5000);
            $mark();
            $run($count);
            $mark();
            PHP, [
            'url' => self::url($route),
            'queue' => $this->queue(['x-max-length' => 1]),
            'count' => Size::of(10_000, 1_000_000),
        ]);

        // The smallest allocation, leaked once per publish, would be several times this.
        self::assertLessThan(64 << 10, $after - $warm);
    }
}
