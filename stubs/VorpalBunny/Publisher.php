<?php

namespace VorpalBunny;

/** The part of VorpalBunny for application code to depend on, and for its tests to fake. */
interface Publisher
{
    /**
     * Sends a message and waits for the broker's confirm.
     *
     * @param array{content_type?: ?string, content_encoding?: ?string, encoding?: ?string, headers?: ?array,
     *     delivery_mode?: 1|2|null, priority?: ?int, correlation_id?: ?string, reply_to?: ?string,
     *     expiration?: int|string|null, message_id?: ?string, timestamp?: int|\DateTimeInterface|null,
     *     type?: ?string, user_id?: ?string, app_id?: ?string,
     *     delay?: int|float|\DateInterval|\DateTimeInterface|null} $properties
     *     By default it is persistent, and has a unique id and the current time. With a delay, in seconds or as
     *     the date when it is due, the broker keeps it for up to a year before it routes it.
     * @param bool $mandatory With false, a message that no queue is bound for is dropped and counts as confirmed.
     * @param bool $immediate Must be false.
     * @return bool Always true, which proves that the broker has the message.
     * @throws Exception Its class says where the message is.
     */
    public function publish(
        string $exchange,
        string $routing_key,
        string $message,
        array $properties = [],
        bool $mandatory = true,
        bool $immediate = false,
    ): bool;

    /**
     * Takes a message to be confirmed by flush(), or else when the request ends. Returning proves nothing yet.
     *
     * @throws UnavailableException Too many are unsettled, and this one was not taken.
     */
    public function publishDeferred(
        string $exchange,
        string $routing_key,
        string $message,
        array $properties = [],
        bool $mandatory = true,
    ): void;

    /**
     * @return int How many this object has deferred since its last flush. The broker has them all.
     * @throws FlushException
     */
    public function flush(): int;
}
