<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

/** A file that every worker appends to, so that what a caller was told outlives the caller. */
final class Ledger
{
    public function __construct(public readonly string $path)
    {
    }

    public function clear(): void
    {
        file_put_contents($this->path, '');
    }

    public function write(Entry ...$entries): void
    {
        file_put_contents($this->path, implode("\n", $entries) . "\n", FILE_APPEND);
    }

    /** Where the next entry will start. */
    public function end(): int
    {
        $file = fopen($this->path, 'r');
        $start = max(0, fstat($file)['size'] - 4096);
        $lastBreak = strrpos(stream_get_contents($file, offset: $start), "\n");
        return $lastBreak === false ? 0 : $start + $lastBreak + 1;
    }

    /** @return \Generator<Entry> */
    public function entries(int $from = 0): \Generator
    {
        $file = fopen($this->path, 'r');
        fseek($file, $from);
        while (str_ends_with($line = (string) fgets($file), "\n")) {
            yield Entry::parse($line);
        }
    }

    /** How many messages have had that outcome since $from, on one route or on all. */
    public function count(Outcome $outcome, int $from = 0, string $route = ''): int
    {
        $lines = file_get_contents($this->path, offset: $from);
        return preg_match_all("/^$route\\S*\\t$outcome->value\\t/m", $lines);
    }
}
