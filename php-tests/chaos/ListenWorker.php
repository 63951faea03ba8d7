<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

use Random\Randomizer;
use VorpalBunny\Dispatcher;

/** listen(), on the queue that a Dispatcher declares. */
final class ListenWorker extends Worker
{
    public function declare(): void
    {
        $this->dispatcher(fn () => null)->declare($this->queue);
    }

    public function run(Handler $handler, Randomizer $random): void
    {
        $this->dispatcher($handler)->listen($this->queue, ...self::options($random));
    }

    private function dispatcher(callable $listener): Dispatcher
    {
        return (new Dispatcher($this->bunny, ''))->on('#', $listener);
    }
}
