<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

use VorpalBunny\Delivery;

/** Does to each job what its fate says, and writes that in the journal first. */
final class Handler
{
    public function __construct(private readonly Journal $journal)
    {
    }

    public function __invoke(Delivery $delivery): void
    {
        $copy = Copy::of($delivery->body, $delivery->properties['message_id']);
        $fate = Fate::of($copy->message);
        $fails = match ($fate) {
            Fate::Healthy, Fate::Stalls => false,
            Fate::FailsOnce, Fate::KillsOnce => $this->journal->firstFailure($copy->message) === null,
            Fate::Requeued => ($this->journal->firstFailure($copy->message) ?? INF) > microtime(true) - 2,
            Fate::AlwaysFails, Fate::Invalid, Fate::AlwaysKills => true,
        };
        if (!$fails) {
            $fate === Fate::Stalls && usleep(1_500_000);
            $this->journal->noteHandled($copy);
            return;
        }
        $this->journal->noteFailure($copy->message);
        match ($fate) {
            Fate::FailsOnce, Fate::AlwaysFails => throw new \RuntimeException('The job failed'),
            Fate::Invalid => throw new \LogicException('The job is invalid'),
            Fate::KillsOnce, Fate::AlwaysKills => posix_kill(getmypid(), SIGKILL),
            Fate::Requeued => $delivery->reject(true),
        };
    }
}
