<?php

declare(strict_types=1);

namespace VorpalBunny\Chaos;

use Random\Engine\Mt19937;
use Random\Randomizer;
use VorpalBunny\Tests\Rig\Cluster;
use VorpalBunny\Tests\Rig\Wait;

/**
 * Publishes from FPM to a quorum queue on three nodes while one fault follows another, and then compares
 * the ledger with the queue. The seed fixes the faults, their order and length, and each request's
 * messages; which message meets which fault is up to the scheduler.
 */
final class Campaign
{
    private const SECONDS_TO_RECOVER = 30;

    /**
     * @param class-string<Visit> $visit
     * @param \Closure(string): mixed $tell Gets a line after each fault.
     */
    public function __construct(
        private readonly int $seed,
        private readonly string $visit,
        private readonly Ledger $ledger,
        private readonly \Closure $tell,
    ) {
    }

    /**
     * @param list<string> $kinds Of Faults::kinds(). Each comes once before any comes again.
     * @param int $messages The load goes on until that many are confirmed.
     */
    public function run(array $kinds, int $count, int $messages): Verdict
    {
        $cluster = Cluster::shared();
        $queue = $cluster->queue();
        $random = new Randomizer(new Mt19937($this->seed));
        $site = new Site();
        $faults = new Faults($cluster, $queue, $site, $random);
        $this->ledger->clear();
        $site->open($this->seed, $this->visit, $this->ledger->path, $queue);
        $this->awaitConfirms('the start');

        for ($number = 1, $hand = []; $number <= $count; $number++) {
            $hand = $hand ?: $random->shuffleArray($kinds);
            $this->inflict($faults, array_pop($hand), $number);
        }
        $patience = self::SECONDS_TO_RECOVER + $messages / 200;
        for ($end = time() + $patience; $this->ledger->count(Outcome::Confirmed) < $messages; sleep(1)) {
            time() < $end || throw new \RuntimeException("Fewer than $messages messages were confirmed");
        }
        $site->close();

        $verdict = new Verdict($this->ledger, $site->trouble());
        $cluster->observer()->each($queue, $verdict->witness(...));
        $cluster->observer()->deleteQueue($queue);
        return $verdict->conclude();
    }

    private function inflict(Faults $faults, string $kind, int $number): void
    {
        [$from, $start] = [$this->ledger->end(), microtime(true)];
        $faults->$kind();
        $this->awaitConfirms($kind);
        $tally = array_map(
            fn (Outcome $outcome) => sprintf('%5d %s', $this->ledger->count($outcome, $from), $outcome->value),
            [Outcome::Confirmed, Outcome::Refused, Outcome::NotSent, Outcome::Unconfirmed],
        );
        ($this->tell)(sprintf('%3d %-20s %4.1f s %s', $number, $kind, microtime(true) - $start, implode(' ', $tally)));
    }

    /** A client that only ever said "not sent" would keep every other promise. */
    private function awaitConfirms(string $after): void
    {
        $from = $this->ledger->end();
        foreach (Site::ROUTES as $route) {
            $works = fn () => $this->ledger->count(Outcome::Confirmed, $from, $route) >= 200;
            Wait::until($works, "the $route route to work after $after", self::SECONDS_TO_RECOVER);
        }
    }
}
