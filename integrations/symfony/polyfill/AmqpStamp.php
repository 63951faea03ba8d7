<?php

declare(strict_types=1);

namespace Symfony\Component\Messenger\Bridge\Amqp\Transport;

use Symfony\Component\Messenger\Stamp\NonSendableStampInterface;

/** Stands in where symfony/amqp-messenger is not installed. */
final class AmqpStamp implements NonSendableStampInterface
{
    public function __construct(
        private readonly ?string $routingKey = null,
        private readonly int $flags = 0,
        private readonly array $attributes = [],
    ) {
    }

    public static function createWithAttributes(array $attributes, ?self $previousStamp = null): self
    {
        $base = $previousStamp ?? new self();
        return new self($base->routingKey, $base->flags, $attributes + $base->attributes);
    }

    public function getRoutingKey(): ?string
    {
        return $this->routingKey;
    }

    public function getFlags(): int
    {
        return $this->flags;
    }

    public function getAttributes(): array
    {
        return $this->attributes;
    }
}
