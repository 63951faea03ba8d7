<?php

declare(strict_types=1);

namespace VorpalBunny\Laravel\Work;

use Illuminate\Cache\ArrayStore;
use Illuminate\Cache\NullStore;
use Illuminate\Contracts\Cache\Factory;
use Illuminate\Contracts\Cache\Repository;
use Illuminate\Contracts\Container\Container;
use VorpalBunny\Delivery;
use VorpalBunny\Laravel\Message;

/**
 * Tells a job that killed its worker from those that were only prefetched beside it. The broker marks them all as
 * redelivered. So a job that has come back is noted in the cache while it runs, and a note that is still there at
 * its next delivery proves that it ran and never ended. A job's very first delivery costs the cache nothing.
 */
final class RunNotes
{
    private const KEPT_SECONDS = 7 * 86_400;

    private ?Repository $cache = null;

    public function __construct(private readonly Container $app)
    {
    }

    /** Returns false if an earlier run of this very attempt never ended. */
    public function begin(Delivery $delivery): bool
    {
        $key = self::key($delivery);
        if ($key === null) {
            return true;
        }
        if ($delivery->redelivered && $this->cache()->has($key)) {
            return false;
        }
        $this->cache()->put($key, 1, self::KEPT_SECONDS);
        return true;
    }

    public function end(Delivery $delivery): void
    {
        $key = self::key($delivery);
        if ($key !== null) {
            $this->cache()->forget($key);
        }
    }

    private static function key(Delivery $delivery): ?string
    {
        $attempts = Message::attemptsBefore($delivery);
        if ($attempts === 0 && !$delivery->redelivered) {
            return null;
        }
        $identity = [$delivery->queue, $delivery->properties['message_id'] ?? null, $attempts, $delivery->body];
        return 'vorpal:running:' . hash('xxh128', serialize($identity));
    }

    private function cache(): Repository
    {
        if ($this->cache === null) {
            $stores = $this->app->make(Factory::class);
            $default = $stores->store()->getStore();
            $endsWithWorker = $default instanceof ArrayStore || $default instanceof NullStore;
            $this->cache = $stores->store($endsWithWorker ? 'file' : null);
        }
        return $this->cache;
    }
}
