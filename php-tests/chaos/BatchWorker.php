<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

use Random\Randomizer;

/** consumeBatch() on a plain quorum queue, where a bad job shares its batch with healthy ones. */
final class BatchWorker extends Worker
{
    public function declare(): void
    {
        $this->bunny->declareQueue($this->queue, 'quorum');
    }

    public function run(Handler $handler, Randomizer $random): void
    {
        $options = array_diff_key(self::options($random), ['prefetch' => null]);
        $this->bunny->consumeBatch($this->queue, fn (array $jobs) => array_map($handler, $jobs), 20, 0.05, ...$options);
    }
}
