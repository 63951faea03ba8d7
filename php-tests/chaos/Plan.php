<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

/** Who takes part in a campaign, and how long it lasts. A new kind of publisher or worker is named here. */
final class Plan
{
    /**
     * @param list<class-string<Visit>> $visits The kinds of publisher. Each visitor goes through them by turns.
     * @param list<class-string<Worker>> $workers The kinds of worker, each with a queue of its own. With none,
     *     there is one queue, and nothing is taken from it until the end.
     * @param int $faults There are at least this many, and more until $messages are confirmed.
     */
    public function __construct(
        public readonly array $visits,
        public readonly array $workers,
        public readonly int $faults,
        public readonly int $messages,
    ) {
    }

    /** @return array<string, self> */
    public static function all(): array
    {
        return [
            'publishing' => new self([OurVisit::class], [], 54, 100_000),
            'consuming' => new self(
                [BulkVisit::class],
                [ConsumeWorker::class, ListenWorker::class, BatchWorker::class],
                18,
                200_000,
            ),
            'delays' => new self([DelayVisit::class], [ConsumeWorker::class], 18, 20_000),
            'requests' => new self([RequestVisit::class], [ReplyWorker::class], 18, 20_000),
            'symfony' => new self([OurVisit::class], [SymfonyWorker::class], 18, 20_000),
            'laravel' => new self([OurVisit::class], [LaravelWorker::class], 18, 20_000),
            'hasty' => new self([HastyVisit::class], [], 18, 0),
        ];
    }

    public function resized(?int $faults, ?int $messages): self
    {
        return new self($this->visits, $this->workers, $faults ?? $this->faults, $messages ?? $this->messages);
    }
}
