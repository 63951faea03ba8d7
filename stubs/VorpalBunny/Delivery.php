<?php

namespace VorpalBunny;

final class Delivery
{
    public readonly string $body;
    /** The exchange that it was first published to, even after a retry or a replay. */
    public readonly string $exchange;
    public readonly string $routing_key;
    /** Fit to give to publish(): without user_id, the CC header and the notes about its attempts. */
    public readonly array $properties;
    /** Its own headers, and those notes: x-vorpal-attempts, x-vorpal-exception, x-vorpal-error, x-delivery-count. */
    public readonly array $headers;
    /** The publisher's login, which the broker has checked. A copy keeps it only if our own login made the copy. */
    public readonly ?string $user_id;
    public readonly bool $redelivered;
    /** Counts from 1. In a dead queue, it is the attempt that failed last. */
    public readonly int $attempt;
    /** The queue that it came from. It is empty for a reply, and for a delivery that a test has made. */
    public readonly string $queue;

    /** For testing a handler: settling such a delivery only records the outcome. */
    public function __construct(
        string $body = '',
        string $routing_key = '',
        string $exchange = '',
        array $properties = [],
        int $attempt = 1,
        bool $redelivered = false,
    ) {
    }

    /**
     * The decoded body, with arrays for objects, and strings for integers that are too large for PHP's.
     *
     * @throws \InvalidArgumentException
     */
    public function json(): mixed
    {
    }

    /**
     * The broker does not answer an ack. If the connection is lost first, the message comes again.
     *
     * @throws \LogicException It has been settled in another way, or its Subscription has been destroyed.
     */
    public function ack(): void
    {
    }

    /**
     * @param bool $requeue With false, consume() moves it to the dead queue, and a subscription leaves it to the
     *     queue's own dead-letter settings.
     * @throws \LogicException It has been settled in another way, or its Subscription has been destroyed.
     */
    public function reject(bool $requeue): void
    {
    }

    /**
     * Sends it back to its queue after that many seconds, as the next attempt. It is acked once that copy is confirmed.
     *
     * @throws \InvalidArgumentException The delay is negative or endless, or the message is from a stream.
     * @throws \LogicException It has been settled in another way, or its Subscription has been destroyed.
     */
    public function retry(float $after): void
    {
    }

    /**
     * Sends it back to its queue now, as one that was never worked on.
     *
     * @throws \LogicException It has been settled in another way, or its Subscription has been destroyed.
     */
    public function release(): void
    {
    }

    /**
     * Publishes to its reply_to, with its correlation_id. Returning proves that the broker took the reply, and not
     * that the requester is still there. It settles nothing.
     *
     * @throws \InvalidArgumentException The message has no reply_to.
     */
    public function reply(string $body, array $properties = []): void
    {
    }

    /** Whether settling it can still reach the broker: it is unsettled, and the broker has not taken it back. */
    public function isLive(): bool
    {
    }

    /**
     * A retry counts as requeued, as does settling after the connection has ended. The dead queue counts as rejected.
     *
     * @return 'acked'|'requeued'|'rejected'|null
     */
    public function settlement(): ?string
    {
    }
}
