<?php

namespace VorpalBunny;

/** Comes from VorpalBunny::subscribe(). It reconnects by itself, and closes when it is destroyed. */
class Subscription
{
    public readonly string $queue;

    /** Binds the queue, now and after each reconnect. */
    public function bind(string $exchange, string $routing_key = '', array $arguments = []): void
    {
    }

    /**
     * Waits for a delivery, and runs the script's signal handlers meanwhile.
     *
     * @param ?float $timeout In seconds: null has no end, and 0 takes only what is there.
     * @return ?Delivery Null after the timeout, or once the subscription is closed.
     * @throws RefusedException The queue was deleted.
     */
    public function next(?float $timeout = null): ?Delivery
    {
    }

    /** The broker requeues whatever has not been settled. */
    public function close(): void
    {
    }
}
