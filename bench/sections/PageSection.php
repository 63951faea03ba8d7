<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Sections;

use VorpalBunny\Bench\Harness\PageLoad;
use VorpalBunny\Bench\Harness\Stage;

/** A section that publishes from FPM requests. */
abstract class PageSection extends Section
{
    /** Whether the messages stay in the queue, to be counted there. Otherwise each page checks its own. */
    protected const LEAVES_MESSAGES = true;

    /**
     * @param array<string, array{class-string, string}> $contenders The client and its address.
     * @return array<string, array<string, float>> By contender, what Stage::measure() gives and the `latency` in µs.
     */
    protected function serve(array $contenders, int $workers, int $rounds, float $seconds): array
    {
        $load = new PageLoad($workers);
        $queue = $this->stage->queue();
        $turn = function (array $contender, float $seconds) use ($load, $queue): array {
            $query = ['client' => $contender[0], 'address' => $contender[1], 'queue' => $queue];
            $figures = $this->stage->measure($queue, function () use ($load, $query, $seconds, &$times): int {
                return count($times = $load->run(dirname(__DIR__) . '/request.php', $query, $seconds));
            }, static::LEAVES_MESSAGES);
            return $figures + ['latency' => Stage::median($times) / 1e3];
        };
        // Opens every worker's sessions and fills opcache.
        array_map(fn (array $contender) => $turn($contender, 0.05), $contenders);
        $seconds = $this->stage->sized($seconds);
        return $this->stage->compare($contenders, $rounds, fn (array $contender) => $turn($contender, $seconds));
    }
}
