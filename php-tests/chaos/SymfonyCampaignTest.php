<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

/**
 * @group one-stack
 * @group frameworks
 */
final class SymfonyCampaignTest extends CampaignTestCase
{
    public function testEveryJobIsHandledOrHasFailedOfItself(): void
    {
        $verdict = self::campaign('symfony', ['leaderLost', 'resetBeforeConfirm']);

        self::assertSame([], array_keys($verdict->breaches), $verdict->describe());
    }
}
