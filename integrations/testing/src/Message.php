<?php

declare(strict_types=1);

namespace VorpalBunny\Testing;

use VorpalBunny\Delivery;

/** A message that was given to an InMemoryPublisher. */
final class Message
{
    /** The one that was given, or else a unique one. */
    public readonly string $message_id;
    /** @var array<string, int|string> What VorpalBunny adds where the properties are silent. */
    private readonly array $defaults;

    /**
     * @param array<array-key, mixed> $properties Exactly as given, `delay` included.
     * @throws \InvalidArgumentException|\TypeError For a property that VorpalBunny would refuse.
     */
    public function __construct(
        public readonly string $exchange,
        public readonly string $routing_key,
        public readonly string $body,
        public readonly array $properties = [],
        public readonly bool $mandatory = true,
    ) {
        // A Delivery reads properties as publish() does, so the extension itself finds a typo or a wrong type.
        $checked = (new Delivery(properties: self::withoutDelay($properties)))->properties;
        $defaults = ['delivery_mode' => 2, 'message_id' => bin2hex(random_bytes(16)), 'timestamp' => time()];
        $this->defaults = array_diff_key($defaults, $checked);
        $this->message_id = (string) ($checked['message_id'] ?? $defaults['message_id']);
    }

    /** The message as a handler would get it, for Dispatcher::handle() or your own handler. */
    public function delivery(): Delivery
    {
        $properties = self::withoutDelay($this->propertiesAsSent());
        return new Delivery($this->body, $this->routing_key, $this->exchange, $properties);
    }

    /** The decoded body, with arrays for objects. */
    public function json(): mixed
    {
        return $this->delivery()->json();
    }

    /**
     * @internal
     * @return array<array-key, mixed> With the defaults, so that publishing them again keeps the id.
     */
    public function propertiesAsSent(): array
    {
        return $this->defaults + $this->properties;
    }

    /**
     * @param array<array-key, mixed> $properties Their names may have any letter case.
     * @return array<array-key, mixed>
     */
    private static function withoutDelay(array $properties): array
    {
        $isKept = static fn (int|string $name): bool => strtolower(trim((string) $name)) !== 'delay';
        return array_filter($properties, $isKept, ARRAY_FILTER_USE_KEY);
    }
}
