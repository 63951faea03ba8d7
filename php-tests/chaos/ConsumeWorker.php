<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

use Random\Randomizer;

/** consume() on a plain quorum queue, which has no dead-letter settings to save what it gives up on. */
final class ConsumeWorker extends Worker
{
    public function declare(): void
    {
        $this->bunny->declareQueue($this->queue, 'quorum');
    }

    public function run(Handler $handler, Randomizer $random): void
    {
        $this->bunny->consume($this->queue, $handler, ...self::options($random));
    }
}
