<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

use Random\Engine\Mt19937;
use Random\Randomizer;
use VorpalBunny\Tests\Rig\Cluster;
use VorpalBunny\Tests\Rig\Wait;

/**
 * Publishes from FPM to quorum queues on three nodes, where the plan's workers consume, while one fault follows
 * another. It then compares the ledger with where each message ended. The seed fixes the faults, their order
 * and length, and each request's messages; which message meets which fault is up to the scheduler.
 */
final class Campaign
{
    private const SECONDS_TO_RECOVER = 30;

    /** @param \Closure(string): mixed $tell Gets a line after each fault. */
    public function __construct(
        private readonly int $seed,
        private readonly Plan $plan,
        private readonly Ledger $ledger,
        private readonly \Closure $tell,
    ) {
    }

    /** @param list<string> $kinds Of Faults::kinds(). Each comes once before any comes again. */
    public function run(array $kinds): Verdict
    {
        $cluster = Cluster::shared();
        $this->ledger->clear();
        $crew = $this->plan->workers ? new Crew($cluster, $this->plan->workers, $this->ledger, $this->seed) : null;
        $journals = $crew->journals ?? [$cluster->queue() => null];
        $random = new Randomizer(new Mt19937($this->seed));
        $site = new Site();
        $faults = new Faults($cluster, array_keys($journals), $site, $random);
        $site->open($this->seed, $this->plan->visits, $this->ledger->path, array_keys($journals));
        $this->awaitRecovery('the start', $crew);

        for ($number = 1, $hand = []; !$this->isOver($number); $number++) {
            $hand = $hand ?: $random->shuffleArray($kinds);
            $this->inflict($faults, array_pop($hand), $number, $crew);
        }
        $site->close();

        $trouble = [...$site->trouble(), ...$crew?->finish(self::SECONDS_TO_RECOVER) ?? []];
        $verdict = new Verdict($this->ledger, $trouble);
        (new Census($cluster, $verdict))->take($journals);
        return $verdict->conclude();
    }

    private function isOver(int $nextFault): bool
    {
        return $nextFault > $this->plan->faults && $this->ledger->count(Outcome::Confirmed) >= $this->plan->messages;
    }

    private function inflict(Faults $faults, string $kind, int $number, ?Crew $crew): void
    {
        [$from, $start] = [$this->ledger->end(), microtime(true)];
        $faults->$kind();
        $this->awaitRecovery($kind, $crew);
        $tally = array_map(
            fn (Outcome $outcome) => sprintf('%5d %s', $this->ledger->count($outcome, $from), $outcome->value),
            [Outcome::Confirmed, Outcome::Refused, Outcome::NotSent, Outcome::Unconfirmed],
        );
        ($this->tell)(sprintf('%3d %-20s %4.1f s %s', $number, $kind, microtime(true) - $start, implode(' ', $tally)));
    }

    /** A client that only ever said "not sent" would keep every other promise. */
    private function awaitRecovery(string $after, ?Crew $crew): void
    {
        $from = $this->ledger->end();
        foreach (Site::ROUTES as $route) {
            $works = fn () => $this->ledger->count(Outcome::Confirmed, $from, $route) >= ($crew ? 50 : 200);
            Wait::until($works, "the $route route to work after $after", self::SECONDS_TO_RECOVER);
        }
        $crew?->awaitWork($after, self::SECONDS_TO_RECOVER);
    }
}
