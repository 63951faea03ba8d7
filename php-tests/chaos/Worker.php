<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

use Random\Randomizer;

/** One way to receive jobs. Each subclass declares its queue and runs its loop as a user would. */
abstract class Worker
{
    protected const RETRY = [0.2, 1];

    protected readonly \VorpalBunny $bunny;

    final public function __construct(protected readonly string $address, protected readonly string $queue)
    {
        $this->bunny = new \VorpalBunny($address);
    }

    abstract public function declare(): void;

    /** Hands each job to $handler, until SIGTERM. */
    abstract public function run(Handler $handler, Randomizer $random): void;

    /** Named arguments for consume() and listen(). Half of all workers set a large prefetch, as many users do. */
    protected static function options(Randomizer $random): array
    {
        return ['prefetch' => $random->getInt(0, 1) ? 100 : null, 'retry' => self::RETRY, 'on_error' => fn () => null];
    }
}
