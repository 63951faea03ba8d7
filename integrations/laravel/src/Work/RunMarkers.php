<?php

declare(strict_types=1);

namespace VorpalBunny\Laravel\Work;

use VorpalBunny\Delivery;

/** Notes of running jobs that the broker keeps, each as an empty queue, for where the cache may die with the worker. */
final class RunMarkers
{
    private const KEPT_MS = 86_400_000;
    /**
     * A marker takes milliseconds, and a restart may return hundreds of jobs. So a worker makes this many at once, and
     * then one a second. A job that keeps killing its workers soon meets one that has a marker to spare.
     */
    private const BURST = 5;

    private float $spentUntil = 0.0;
    /** @var array<string, string> The queue of each marker that this worker has made or found, by fingerprint. */
    private array $known = [];

    public function __construct(private readonly \VorpalBunny $bunny)
    {
    }

    /** Returns false if the marker is there already. */
    public function place(Delivery $delivery, string $fingerprint): bool
    {
        $name = mb_strcut($delivery->queue, 0, 200) . ".running.$fingerprint";
        if ($this->bunny->inspectQueue($name) !== null) {
            $this->known[$fingerprint] = $name;
            return false;
        }
        $now = microtime(true);
        if ($this->spentUntil < $now + self::BURST - 1) {
            $this->spentUntil = max($this->spentUntil, $now) + 1;
            $this->bunny->declareQueue($name, 'classic', arguments: ['x-expires' => self::KEPT_MS]);
            $this->known[$fingerprint] = $name;
        }
        return true;
    }

    public function remove(string $fingerprint): void
    {
        $name = $this->known[$fingerprint] ?? null;
        unset($this->known[$fingerprint]);
        if ($name !== null) {
            $this->bunny->deleteQueue($name);
        }
    }
}
