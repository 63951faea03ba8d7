<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

use PHPUnit\Framework\TestCase;
use VorpalBunny\Tests\Rig\{Cluster, Sandbox};

/** The short forms of `make chaos`. */
abstract class CampaignTestCase extends TestCase
{
    protected function tearDown(): void
    {
        Cluster::shared()->heal();
    }

    /** @param list<string> $faults Each is made once. */
    protected static function campaign(string $name, array $faults): Verdict
    {
        $ledger = new Ledger(Sandbox::newDirectory('chaos') . '/ledger.tsv');
        return (new Campaign(1, Plan::all()[$name]->resized(count($faults), 0), $ledger, fn () => null))->run($faults);
    }
}
