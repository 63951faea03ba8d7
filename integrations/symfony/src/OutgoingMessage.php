<?php

declare(strict_types=1);

namespace VorpalBunny\Symfony;

use Symfony\Component\Messenger\Bridge\Amqp\Transport\AmqpReceivedStamp;
use Symfony\Component\Messenger\Bridge\Amqp\Transport\AmqpStamp;
use Symfony\Component\Messenger\Envelope;
use Symfony\Component\Messenger\Stamp\DelayStamp;
use Symfony\Component\Messenger\Stamp\ErrorDetailsStamp;
use Symfony\Component\Messenger\Transport\Serialization\SerializerInterface;

/** @internal An envelope's body and properties, in the format of Symfony's amqp transport. */
final class OutgoingMessage
{
    /** It came with Symfony 8.1. */
    private const PRIORITY_STAMP = 'Symfony\Component\Messenger\Bridge\Amqp\Transport\AmqpPriorityStamp';
    /** All headers share one frame of 128 KiB, and the broker adds its own on the way. */
    private const MOST_HEADER_BYTES = 100_000;

    public readonly string $id;
    private readonly string $body;
    private readonly array $properties;

    public function __construct(Envelope $envelope, SerializerInterface $serializer)
    {
        $encoded = $serializer->encode($envelope);
        $error = $envelope->last(ErrorDetailsStamp::class);
        if ($error !== null && strlen(serialize($encoded['headers'] ?? [])) > self::MOST_HEADER_BYTES) {
            $encoded = $serializer->encode($envelope->withoutAll(ErrorDetailsStamp::class)->with(self::brief($error)));
        }
        $headers = $encoded['headers'] ?? [];
        $given = self::withoutBlanks($envelope->last(AmqpStamp::class)?->getAttributes() ?? []);
        $received = $envelope->last(AmqpReceivedStamp::class)?->getAmqpEnvelope();

        $properties = $given
            + self::withoutBlanks([
                'content_type' => $headers['Content-Type'] ?? null,
                'priority' => array_column($envelope->all()[self::PRIORITY_STAMP] ?? [], 'priority')[0] ?? null,
            ])
            + ($received === null ? [] : self::inherited($received))
            + ['content_type' => 'text/plain', 'message_id' => bin2hex(random_bytes(16))];
        unset($headers['Content-Type']);
        if ($received instanceof ReceivedMessage && $received->receipt->hasCrashed) {
            $headers[CrashGuard::HEADER] = true;
        }
        if ($headers !== []) {
            $others = is_array($properties['headers'] ?? null) ? $properties['headers'] : [];
            $properties['headers'] = $headers + $others;
        }
        $milliseconds = $envelope->last(DelayStamp::class)?->getDelay() ?? 0;
        if ($milliseconds > 0) {
            $properties['delay'] = $milliseconds / 1000;
        }

        $this->body = $encoded['body'];
        $this->id = strval($properties['message_id']);
        $this->properties = $properties;
    }

    public function publish(\VorpalBunny $bunny, string $exchange, string $key, bool $mandatory = true): void
    {
        // @mago-expect analysis:possibly-invalid-argument
        $bunny->publish($exchange, $key, $this->body, $this->properties, $mandatory);
    }

    /** A message that is sent again keeps its properties, less user_id: the broker refuses another login's. */
    private static function inherited(\AMQPEnvelope $received): array
    {
        if ($received instanceof ReceivedMessage) {
            return $received->receipt->delivery->properties;
        }
        // It came from a transport that is still on amqp://, which reports a missing number as 0.
        return array_filter([
            'headers' => $received->getHeaders(),
            'content_type' => $received->getContentType(),
            'content_encoding' => $received->getContentEncoding(),
            'priority' => $received->getPriority(),
            'timestamp' => $received->getTimestamp(),
            'app_id' => $received->getAppId(),
            'message_id' => $received->getMessageId(),
            'expiration' => $received->getExpiration(),
            'type' => $received->getType(),
            'reply_to' => $received->getReplyTo(),
            'correlation_id' => $received->getCorrelationId(),
        ]);
    }

    private static function brief(ErrorDetailsStamp $error): ErrorDetailsStamp
    {
        // Cutting by characters keeps the text valid for JSON. Text that is not UTF-8 was never fit for that.
        $text = $error->getExceptionMessage();
        $text = preg_replace('/^(.{1000}).+/su', '$1…', $text) ?? substr($text, 0, 1000);
        return new ErrorDetailsStamp($error->getExceptionClass(), $error->getExceptionCode(), $text);
    }

    /** ext-amqp takes an empty string for a property that is not set. */
    private static function withoutBlanks(array $values): array
    {
        return array_filter($values, static fn (mixed $value): bool => $value !== null && $value !== '');
    }
}
