<?php

declare(strict_types=1);

namespace VorpalBunny\Symfony;

use Symfony\Component\Messenger\Bridge\Amqp\Transport\AmqpReceivedStamp;
use Symfony\Component\Messenger\Envelope;
use VorpalBunny\Delivery;

/** What AmqpReceivedStamp::getAmqpEnvelope() returns: a delivery, with the getters of ext-amqp's envelope. */
final class ReceivedMessage extends \AMQPEnvelope
{
    private readonly Delivery $delivery;

    /** @internal */
    public function __construct(public readonly Receipt $receipt)
    {
        $this->delivery = $receipt->delivery;
    }

    /** @internal */
    public static function receiptOf(Envelope $envelope): ?Receipt
    {
        $message = $envelope->last(AmqpReceivedStamp::class)?->getAmqpEnvelope();
        return $message instanceof self ? $message->receipt : null;
    }

    /**
     * Messenger charges an attempt when this is true, and does not run the message. The broker's own flag is also set
     * on messages that were only prefetched, so this is true only after a run that never finished.
     */
    public function isRedelivery(): bool
    {
        return $this->receipt->hasCrashed;
    }

    public function hasHeader(string $headerName): bool
    {
        return array_key_exists($headerName, $this->delivery->headers);
    }

    public function getHeader(string $headerName): mixed
    {
        return $this->delivery->headers[$headerName] ?? null;
    }

    public function getBody(): string
    {
        return $this->delivery->body;
    }

    public function getRoutingKey(): string
    {
        return $this->delivery->routing_key;
    }

    public function getExchangeName(): string
    {
        return $this->delivery->exchange;
    }

    public function getHeaders(): array
    {
        return $this->delivery->headers;
    }

    public function getUserId(): ?string
    {
        return $this->delivery->user_id;
    }

    public function getDeliveryMode(): int
    {
        return (int) ($this->delivery->properties['delivery_mode'] ?? 1);
    }

    public function getPriority(): int
    {
        return (int) ($this->delivery->properties['priority'] ?? 0);
    }

    public function getTimestamp(): ?int
    {
        return isset($this->delivery->properties['timestamp']) ? (int) $this->delivery->properties['timestamp'] : null;
    }

    public function getContentType(): ?string
    {
        return $this->text('content_type');
    }

    public function getContentEncoding(): ?string
    {
        return $this->text('content_encoding');
    }

    public function getCorrelationId(): ?string
    {
        return $this->text('correlation_id');
    }

    public function getReplyTo(): ?string
    {
        return $this->text('reply_to');
    }

    public function getExpiration(): ?string
    {
        return $this->text('expiration');
    }

    public function getMessageId(): ?string
    {
        return $this->text('message_id');
    }

    public function getType(): ?string
    {
        return $this->text('type');
    }

    public function getAppId(): ?string
    {
        return $this->text('app_id');
    }

    public function getClusterId(): ?string
    {
        return null;
    }

    public function getConsumerTag(): ?string
    {
        return null;
    }

    public function getDeliveryTag(): ?int
    {
        return null;
    }

    private function text(string $property): ?string
    {
        return isset($this->delivery->properties[$property]) ? (string) $this->delivery->properties[$property] : null;
    }
}
