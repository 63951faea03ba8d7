<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

final class ConsumingCampaignTest extends CampaignTestCase
{
    public function testEveryJobEndsHandledWaitingOrDead(): void
    {
        $verdict = self::campaign('consuming', ['leaderLost', 'connectionsClosed', 'packetsDroppedBusy', 'diskAlarm']);

        self::assertSame([], array_keys($verdict->breaches), $verdict->describe());
        self::assertGreaterThan(0, $verdict->count(End::Dead), 'No job failed for good');
    }
}
