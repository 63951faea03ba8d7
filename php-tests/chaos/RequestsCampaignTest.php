<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

/** @group one-stack */
final class RequestsCampaignTest extends CampaignTestCase
{
    public function testEveryReplyWasTheRequestsOwn(): void
    {
        $verdict = self::campaign('requests', ['leaderLost', 'resetBeforeConfirm', 'gatewayKilled']);

        self::assertSame([], array_keys($verdict->breaches), $verdict->describe());
    }
}
