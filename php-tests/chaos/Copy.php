<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

/** One sighting of a message, in a queue or in a handler. */
final class Copy
{
    public function __construct(
        public readonly string $message,
        public readonly string $messageId,
        public readonly bool $isIntact,
    ) {
    }

    public static function of(string $body, string $messageId): self
    {
        $message = (string) strstr($body, ' ', true);
        return new self($message, $messageId, $body === Visit::body($message));
    }
}
