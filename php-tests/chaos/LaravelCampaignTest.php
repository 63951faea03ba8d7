<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

/**
 * @group one-stack
 * @group frameworks
 */
final class LaravelCampaignTest extends CampaignTestCase
{
    public function testQueueWorkLosesNoJobAndFailsNoHealthyOne(): void
    {
        $verdict = self::campaign('laravel', ['leaderLost', 'resetBeforeConfirm']);

        self::assertSame([], array_keys($verdict->breaches), $verdict->describe());
        self::assertGreaterThan(0, $verdict->count(End::Dead));
    }
}
