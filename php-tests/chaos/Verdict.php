<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

/** Holds the ledger against where each message was found. */
final class Verdict
{
    public const LOST = 'Confirmed, and neither handled, waiting nor dead';

    /** The deadline of flush() starts again with each confirm, and a batch meets one fault at most. */
    private const DEADLINES = ['publish' => 1, 'publishDeferred' => 1, 'request' => 1, 'flush' => 2];

    /** @var array<string, list<string>> Examples, under the promise that each of them breaks. */
    public array $breaches = [];
    /** @var array<string, array{told: int, present: int}> By outcome. */
    public array $totals = [];
    public int $duplicates = 0;
    /** @var array<string, string> The message id of each message that was found. */
    private array $found = [];
    /** @var array<string, End> Where each message was first found. */
    private array $ends = [];
    /** @var array<string, float> Seconds, by method. */
    private array $longest = [];

    /** @param list<string> $trouble What the workers logged or died of. */
    public function __construct(private readonly Ledger $ledger, array $trouble)
    {
        array_map(fn (string $line) => $this->demand(false, 'A worker crashed or logged an error', $line), $trouble);
        $this->totals = array_fill_keys(array_column(Outcome::cases(), 'value'), ['told' => 0, 'present' => 0]);
    }

    /** @param bool $hasFailed Whether a handler ever failed on it. Only that excuses a dead one. */
    public function witness(Copy $copy, End $end, bool $hasFailed = false): void
    {
        [$message, $id] = [$copy->message, $copy->messageId];
        $this->demand($copy->isIntact, 'The body is damaged', $message);
        $this->demand($end !== End::Dead || $hasFailed, 'Dead, and it never failed', $message);
        $this->duplicates += (int) isset($this->found[$message]);
        $this->demand(($this->found[$message] ??= $id) === $id, 'A duplicate has another message id', $message);
        $this->ends[$message] ??= $end;
    }

    /** Whether a confirmed message has yet to be witnessed. */
    public function missesAny(): bool
    {
        foreach ($this->ledger->entries() as $entry) {
            if ($entry->outcome === Outcome::Confirmed && !isset($this->found[$entry->message])) {
                return true;
            }
        }
        return false;
    }

    public function count(End $end): int
    {
        return count(array_keys($this->ends, $end, true));
    }

    /** Called after the last witness(). */
    public function conclude(): self
    {
        $lastWords = [];
        foreach ($this->ledger->entries() as $entry) {
            $lastWords[$entry->message] = $entry;
            $entry->call && $this->judgeDuration($entry);
        }
        array_map($this->judgeOutcome(...), $lastWords);
        foreach (array_keys(array_diff_key($this->found, $lastWords)) as $message) {
            $this->demand(false, 'Found, and never published', (string) $message);
        }
        $shared = count($this->found) - count(array_flip($this->found));
        $this->demand($shared === 0, 'Different messages share a message id', "$shared of them");
        return $this;
    }

    public function describe(): string
    {
        $text = "| The caller was told | Messages | Found |\n| --- | --- | --- |\n";
        foreach ($this->totals as $outcome => $counts) {
            $text .= "| $outcome | " . implode(' | ', array_map(number_format(...), $counts)) . " |\n";
        }
        $ends = array_map(fn (End $end) => number_format($this->count($end)) . " $end->value", End::cases());
        $text .= "\nFound: " . implode(', ', $ends) . "\nDuplicates: " . number_format($this->duplicates) . "\n";
        foreach ($this->longest as $call => $seconds) {
            $text .= sprintf("Longest %s(): %.3f s, with a call_timeout of %.1f s\n", $call, $seconds, Visit::DEADLINE);
        }
        foreach ($this->breaches as $breach => $examples) {
            $text .= "\nFAILED. $breach: " . count($examples) . ", such as\n  ";
            $text .= implode("\n  ", array_slice($examples, 0, 5)) . "\n";
        }
        return $text . ($this->breaches ? '' : "\nPassed: nothing confirmed was lost, and no failure was false.\n");
    }

    private function judgeDuration(Entry $entry): void
    {
        $this->longest[$entry->call] = max($entry->seconds, $this->longest[$entry->call] ?? 0.0);
        $deadline = Visit::DEADLINE * self::DEADLINES[$entry->call];
        $this->demand($entry->seconds <= 1.1 * $deadline, 'A call outlasted its deadline by over 10%', $entry);
    }

    private function judgeOutcome(Entry $entry): void
    {
        $id = $this->found[$entry->message] ?? null;
        $this->totals[$entry->outcome->value]['told']++;
        $this->totals[$entry->outcome->value]['present'] += (int) ($id !== null);
        [$kept, $breach] = match ($entry->outcome) {
            Outcome::Confirmed => [$id !== null, self::LOST],
            Outcome::NotSent, Outcome::Refused => [$id === null, 'Not sent or refused, and found'],
            Outcome::Unconfirmed => [in_array($id, [null, $entry->messageId], true), 'Arrived under another id'],
            Outcome::Unexpected => [false, 'An exception does not say where the message is'],
            Outcome::NoAnswer, Outcome::NoReply => [true, ''],
        };
        $this->demand($kept, $breach, $entry);
        if ($entry->outcome === Outcome::Refused && !str_contains($entry->reason, 'NackException')) {
            $this->demand(Visit::wrongAddress($entry->message) !== null, "Refused for another's error", $entry);
        }
    }

    private function demand(bool $kept, string $breach, Entry|string $example): void
    {
        $kept || $this->breaches[$breach][] = (string) $example;
    }
}
