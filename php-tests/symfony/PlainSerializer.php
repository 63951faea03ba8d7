<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Symfony;

use Symfony\Component\Messenger\Envelope;
use Symfony\Component\Messenger\Stamp\NonSendableStampInterface;
use Symfony\Component\Messenger\Transport\Serialization\SerializerInterface;

/** The body is the job's name, and the stamps travel in a header, as they do with Symfony's JSON serializer. */
final class PlainSerializer implements SerializerInterface
{
    public function decode(array $encodedEnvelope): Envelope
    {
        $header = $encodedEnvelope['headers']['stamps'] ?? null;
        $stamps = $header === null ? [] : unserialize(base64_decode($header));
        return new Envelope(new Job($encodedEnvelope['body']), array_merge(...array_values($stamps)));
    }

    public function encode(Envelope $envelope): array
    {
        $stamps = base64_encode(serialize($envelope->withoutStampsOfType(NonSendableStampInterface::class)->all()));
        $headers = ['Content-Type' => 'text/x-job', 'stamps' => $stamps];
        return ['body' => $envelope->getMessage()->name, 'headers' => $headers];
    }
}
