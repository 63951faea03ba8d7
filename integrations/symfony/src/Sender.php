<?php

declare(strict_types=1);

namespace VorpalBunny\Symfony;

use Symfony\Component\Messenger\Bridge\Amqp\Transport\AmqpReceivedStamp;
use Symfony\Component\Messenger\Bridge\Amqp\Transport\AmqpStamp;
use Symfony\Component\Messenger\Envelope;
use Symfony\Component\Messenger\Stamp\RedeliveryStamp;
use Symfony\Component\Messenger\Stamp\SentToFailureTransportStamp;
use Symfony\Component\Messenger\Stamp\TransportMessageIdStamp;
use Symfony\Component\Messenger\Transport\Serialization\SerializerInterface;
use VorpalBunny\UnavailableException;
use VorpalBunny\UnconfirmedException;
use VorpalBunny\UnroutableException;

/** @internal Publishes new messages, retries, and messages for the failure transport. */
final class Sender
{
    private const MANDATORY = 1024;
    private const IMMEDIATE = 2048;

    public function __construct(
        private readonly Settings $settings,
        private readonly SerializerInterface $serializer,
        private readonly WorkerListener $worker,
        private readonly Log $log,
    ) {
    }

    public function send(Envelope $envelope): Envelope
    {
        $message = new OutgoingMessage($envelope, $this->serializer);
        $receipt = $envelope->last(RedeliveryStamp::class) === null ? null : ReceivedMessage::receiptOf($envelope);
        if ($receipt !== null && !$receipt->isSettled()) {
            $this->replace($receipt, $envelope, $message);
        } else {
            $this->route($envelope, $message);
        }
        return $envelope->with(new TransportMessageIdStamp($message->id));
    }

    /**
     * Sends the copy of a message that has failed. An exception here would end the worker, so it waits out an outage.
     * Once the broker has taken the original back it will deliver that again, and a copy would make two.
     */
    private function replace(Receipt $receipt, Envelope $envelope, OutgoingMessage $message): void
    {
        for ($since = microtime(true); $receipt->delivery->isLive(); sleep(1)) {
            try {
                $this->route($envelope, $message);
                $receipt->noteCopy(isRetry: $this->retryQueue($envelope) !== null);
                return;
            } catch (UnavailableException | UnconfirmedException $error) {
                if (!$this->worker->mayWaitForBroker($since)) {
                    throw $error;
                }
                $this->log->error('a failed message is kept until its copy can be sent', $error);
            }
        }
    }

    private function route(Envelope $envelope, OutgoingMessage $message): void
    {
        [$bunny, $topology] = [$this->settings->publisher, $this->settings->topology];
        $topology->ensure($bunny);
        $queue = $this->retryQueue($envelope);
        if ($queue !== null) {
            $message->publish($bunny, '', $queue);
            return;
        }
        $stamp = $envelope->last(AmqpStamp::class);
        $key = $stamp?->getRoutingKey()
            ?? $envelope->last(AmqpReceivedStamp::class)?->getAmqpEnvelope()->getRoutingKey()
            ?? $topology->defaultRoutingKey;
        $flags = $stamp?->getFlags() ?? 0;
        $isFailure = $envelope->last(SentToFailureTransportStamp::class) !== null && $topology->queues !== [];
        $mandatory = $this->settings->mandatory || $isFailure || ($flags & self::MANDATORY) !== 0;
        if (($flags & self::IMMEDIATE) !== 0) {
            throw new \InvalidArgumentException('RabbitMQ does not support the flag AMQP_IMMEDIATE');
        }
        try {
            $message->publish($bunny, $topology->exchange, $key, $mandatory);
        } catch (UnroutableException $error) {
            // A failed message keeps its routing key, which the failure transport's queue is often not bound by.
            $queue = $isFailure ? $topology->queues[0] : throw $error;
            $message->publish($bunny, '', $queue);
        }
    }

    /** A retry goes to the queue that it came from alone, since the exchange's other queues have had the message. */
    private function retryQueue(Envelope $envelope): ?string
    {
        $queue = $envelope->last(AmqpReceivedStamp::class)?->getQueueName();
        if ($queue === null || $envelope->last(RedeliveryStamp::class) === null) {
            return null;
        }
        $isOurs = in_array($queue, $this->settings->topology->queues, true);
        return $isOurs || $envelope->last(SentToFailureTransportStamp::class) === null ? $queue : null;
    }
}
