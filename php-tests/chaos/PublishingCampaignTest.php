<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

/** @group one-stack */
final class PublishingCampaignTest extends CampaignTestCase
{
    public function testEveryAnswerWasTrue(): void
    {
        $verdict = self::campaign('publishing', [
            'leaderLost', 'connectionsClosed', 'resetInMessage', 'resetBeforeConfirm', 'packetsDroppedBusy',
            'memoryAlarm', 'gatewayKilled', 'workersKilled', 'fpmReloaded',
        ]);

        self::assertSame([], array_keys($verdict->breaches), $verdict->describe());
        self::assertGreaterThan(0, $verdict->duplicates, 'No fault met a message in flight');
    }

    public function testItCatchesAClientThatAnswersBeforeTheConfirm(): void
    {
        $verdict = self::campaign('hasty', ['resetBeforeMessage']);

        self::assertSame([Verdict::LOST], array_keys($verdict->breaches), $verdict->describe());
    }
}
