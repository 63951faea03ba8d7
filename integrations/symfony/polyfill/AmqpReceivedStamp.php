<?php

declare(strict_types=1);

namespace Symfony\Component\Messenger\Bridge\Amqp\Transport;

use Symfony\Component\Messenger\Stamp\NonSendableStampInterface;

/** Stands in where symfony/amqp-messenger is not installed. */
class AmqpReceivedStamp implements NonSendableStampInterface
{
    public function __construct(private readonly \AMQPEnvelope $amqpEnvelope, private readonly string $queueName)
    {
    }

    public function getAmqpEnvelope(): \AMQPEnvelope
    {
        return $this->amqpEnvelope;
    }

    public function getQueueName(): string
    {
        return $this->queueName;
    }
}
