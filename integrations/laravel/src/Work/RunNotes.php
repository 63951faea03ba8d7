<?php

declare(strict_types=1);

namespace VorpalBunny\Laravel\Work;

use Illuminate\Cache\ApcStore;
use Illuminate\Cache\ArrayStore;
use Illuminate\Cache\FileStore;
use Illuminate\Cache\NullStore;
use Illuminate\Contracts\Cache\Repository;
use Illuminate\Contracts\Container\Container;
use VorpalBunny\Delivery;
use VorpalBunny\Laravel\Message;
use VorpalBunny\RefusedException;

/**
 * Tells a job that killed its worker from those that were only prefetched beside it. The broker marks them all as
 * redelivered. So a job that has come back is noted in the cache while it runs, and a note that is still there at
 * its next delivery proves that it ran and never ended. A job's very first delivery costs nothing.
 */
final class RunNotes
{
    private const PREFIX = 'vorpal:running:';
    private const KEPT_SECONDS = 7 * 86_400;
    /** These end with the process or its container, as when the kernel kills it for want of memory. */
    private const LOCAL_STORES = [ApcStore::class, ArrayStore::class, FileStore::class, NullStore::class];

    public function __construct(private readonly Container $app, private readonly RunMarkers $markers)
    {
    }

    /** Returns false if an earlier run of this very attempt never ended. */
    public function begin(Delivery $delivery): bool
    {
        $fingerprint = self::fingerprint($delivery);
        if ($fingerprint === null) {
            return true;
        }
        $cache = $this->app->make(Repository::class);
        $wasNoted = $delivery->redelivered && $cache->has(self::PREFIX . $fingerprint);
        $cache->put(self::PREFIX . $fingerprint, 1, self::KEPT_SECONDS);
        $needsMarker = $delivery->redelivered && in_array($cache->getStore()::class, self::LOCAL_STORES, true);
        try {
            return (!$needsMarker || $this->markers->place($delivery, $fingerprint)) && !$wasNoted;
        } catch (RefusedException) {
            // The user may not declare queues, so the cache's note has to do.
            return !$wasNoted;
        }
    }

    public function end(Delivery $delivery): void
    {
        $fingerprint = self::fingerprint($delivery);
        if ($fingerprint !== null) {
            $this->app->make(Repository::class)->forget(self::PREFIX . $fingerprint);
            $this->markers->remove($fingerprint);
        }
    }

    private static function fingerprint(Delivery $delivery): ?string
    {
        $attempts = Message::attemptsBefore($delivery);
        if ($attempts === 0 && !$delivery->redelivered) {
            return null;
        }
        $identity = [$delivery->queue, $delivery->properties['message_id'] ?? null, $attempts, $delivery->body];
        return hash('xxh128', serialize($identity));
    }
}
