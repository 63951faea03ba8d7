<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Sections;

use VorpalBunny\Bench\Harness\Stage;
use VorpalBunny\Tests\Rig\Memory;

/** What a session adds to a worker, and that it stays so. */
final class Footprint extends Section
{
    public function run(): void
    {
        $queue = $this->stage->queue();
        $half = $this->stage->sized(500_000);
        $rows = [];
        foreach (['AMQP' => Stage::AMQP, 'Gateway' => Stage::GATEWAY] as $route => $url) {
            $marks = Memory::marks(<<<'PHP'
                $mark();
                $bunny = new VorpalBunny($url, call_timeout: 30.0);
                foreach ([256, 10 << 20] as $size) {
                    $bunny->publish('', $queue, str_repeat('x', $size));
                    $mark();
                }
                foreach ([$half, $half] as $count) {
                    while ($count--) {
                        $bunny->publishDeferred('', $queue, 'one of a million');
                    }
                    $bunny->flush();
                    $mark();
                }
                PHP, compact('url', 'queue', 'half'));
            $this->stage->verify($queue, 2 + 2 * $half);
            $rows[] = [$route, ...array_map(fn (int $bytes) => ($bytes - $marks[0]) >> 10, array_slice($marks, 1))];
        }
        $this->report->text("## A session's memory\n\nKB of anonymous memory more than before the first `new`, after"
            . ' each step in turn. The aim is under 256 KB for the first two, and no growth between the last two.');
        $count = number_format($half);
        $this->report->table(['Route', 'One publish', 'A 10 MB message', "$count deferred", "$count more"], $rows);
    }
}
