<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

/** @group one-stack */
final class DelaysCampaignTest extends CampaignTestCase
{
    public function testEveryConfirmedMessageCameDue(): void
    {
        $verdict = self::campaign('delays', ['leaderLost', 'resetBeforeConfirm', 'gatewayKilled']);

        self::assertSame([], array_keys($verdict->breaches), $verdict->describe());
    }
}
