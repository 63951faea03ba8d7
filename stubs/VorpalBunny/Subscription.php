<?php

namespace VorpalBunny;

/** Comes from VorpalBunny::subscribe(). It reconnects by itself, and closes when it is destroyed. */
class Subscription
{
    /** The first, where there are several. */
    public readonly string $queue;

    /** Binds the queue, now and after each reconnect. */
    public function bind(string $exchange, string $routing_key = '', array $arguments = []): void
    {
    }

    /**
     * Waits for a delivery, and runs the script's signal handlers meanwhile.
     *
     * @param ?float $timeout In seconds: null has no end, and 0 takes only what the queue has now.
     * @return ?Delivery Null after the timeout or interrupt(), or once the subscription is closed. During an outage
     *     that says nothing about the queue: see outage().
     * @throws RefusedException The queue was deleted.
     */
    public function next(?float $timeout = null): ?Delivery
    {
    }

    /**
     * Waits as next() does, for several subscriptions at once.
     *
     * @param list<Subscription> $subscriptions
     * @return ?Subscription The first in the list for which next(0) has a delivery, or an exception to throw.
     */
    public static function select(array $subscriptions, ?float $timeout = null): ?Subscription
    {
    }

    /**
     * Whether none of its queues has a message that is ready or on its way to us. It asks the broker if need be.
     *
     * @throws UnavailableException During an outage.
     */
    public function isEmpty(): bool
    {
    }

    /** Why it is not connected to all of its queues now. */
    public function outage(): ?Exception
    {
    }

    /**
     * Gives back what it has not handed out, and takes nothing until resume(). Its consumers are cancelled, so an
     * auto-delete queue that has no other goes.
     */
    public function pause(): void
    {
    }

    public function resume(): void
    {
    }

    /** For a signal handler: makes the running next() or select() return null, or else the next one. */
    public function interrupt(): void
    {
    }

    /** The broker requeues whatever has not been settled. */
    public function close(): void
    {
    }
}
