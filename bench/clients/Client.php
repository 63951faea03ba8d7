<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Clients;

/**
 * One way to publish to a queue. All send the same message: persistent, mandatory, with a message id
 * and a timestamp, as VorpalBunny does by default.
 */
abstract class Client
{
    private static int $lastId = 0;

    /** Not timed. */
    public function __construct(
        protected readonly string $address,
        protected readonly string $queue,
        protected readonly string $body,
        protected readonly array $headers = [],
    ) {
    }

    /** Whatever a request has to do before it can publish. */
    abstract public function connect(): void;

    /** Returns once the message is confirmed. */
    abstract public function publish(): void;

    /** Returns once all are confirmed. */
    public function publishMany(int $count): void
    {
        while ($count--) {
            $this->publish();
        }
    }

    /** A counter, so that the peers pay next to nothing for their ids. */
    protected static function messageId(): string
    {
        return '0123456789abcdef-' . 100_000_000_000_000 + ++self::$lastId;
    }
}
