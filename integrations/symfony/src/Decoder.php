<?php

declare(strict_types=1);

namespace VorpalBunny\Symfony;

use Symfony\Component\Messenger\Bridge\Amqp\Transport\AmqpReceivedStamp;
use Symfony\Component\Messenger\Envelope;
use Symfony\Component\Messenger\Exception\MessageDecodingFailedException;
use Symfony\Component\Messenger\Stamp\TransportMessageIdStamp;
use Symfony\Component\Messenger\Transport\Serialization\SerializerInterface;
use VorpalBunny\Delivery;

/** @internal Turns deliveries into envelopes. */
final class Decoder
{
    public function __construct(private readonly SerializerInterface $serializer)
    {
    }

    /** Symfony's own transport gives a message no id, so those go by a hash that stays the same on each delivery. */
    public static function id(Delivery $delivery): string
    {
        return (string) ($delivery->properties['message_id']
            ?? hash('xxh3', $delivery->body . serialize($delivery->properties)));
    }

    /** @throws MessageDecodingFailedException Before Symfony 8.1, whose workers take the failure as a message. */
    public function decode(Receipt $receipt): Envelope
    {
        $encoded = ['body' => $receipt->delivery->body, 'headers' => $receipt->delivery->headers];
        try {
            // @mago-expect analysis:less-specific-argument
            return self::stamp($this->serializer->decode($encoded), $receipt);
        } catch (MessageDecodingFailedException $error) {
            $wrap = [$error::class, 'wrap'];
            if (!is_callable($wrap)) {
                throw $error;
            }
            /** @var Envelope $wrapped */
            $wrapped = $wrap($encoded, $error->getMessage(), $error->getCode(), $error);
            return self::stamp($wrapped, $receipt);
        }
    }

    public static function stamp(Envelope $envelope, Receipt $receipt): Envelope
    {
        return $envelope->withoutAll(TransportMessageIdStamp::class)->with(
            new TransportMessageIdStamp(self::id($receipt->delivery)),
            new AmqpReceivedStamp(new ReceivedMessage($receipt), $receipt->delivery->queue),
        );
    }
}
