<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Faults;

use PHPUnit\Framework\TestCase;
use VorpalBunny\Chaos\{Campaign, HastyVisit, Ledger, OurVisit, Verdict};
use VorpalBunny\Tests\Rig\{Cluster, Sandbox};

/** The short form of `make chaos`. */
final class ChaosTest extends TestCase
{
    protected function setUp(): void
    {
        require_once dirname(__DIR__, 2) . '/chaos/autoload.php';
    }

    protected function tearDown(): void
    {
        Cluster::shared()->heal();
    }

    public function testEveryAnswerWasTrue(): void
    {
        $verdict = self::campaign(OurVisit::class, [
            'leaderLost', 'connectionsClosed', 'resetInMessage', 'resetBeforeConfirm', 'packetsDroppedBusy',
            'memoryAlarm', 'gatewayKilled', 'workersKilled', 'fpmReloaded',
        ]);

        self::assertSame([], array_keys($verdict->breaches), $verdict->describe());
        self::assertGreaterThan(0, $verdict->duplicates, 'No fault met a message in flight');
    }

    public function testItCatchesAClientThatAnswersBeforeTheConfirm(): void
    {
        $verdict = self::campaign(HastyVisit::class, ['resetBeforeMessage']);

        self::assertSame([Verdict::LOST], array_keys($verdict->breaches), $verdict->describe());
    }

    private static function campaign(string $visit, array $faults): Verdict
    {
        $ledger = new Ledger(Sandbox::newDirectory('chaos') . '/ledger.tsv');
        return (new Campaign(1, $visit, $ledger, fn () => null))->run($faults, count($faults), 100 * count($faults));
    }
}
