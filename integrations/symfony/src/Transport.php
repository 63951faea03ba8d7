<?php

declare(strict_types=1);

namespace VorpalBunny\Symfony;

use Symfony\Component\Messenger\Envelope;
use Symfony\Component\Messenger\Exception\LogicException;
use Symfony\Component\Messenger\Exception\TransportException;
use Symfony\Component\Messenger\Transport\Receiver\ListableReceiverInterface;
use Symfony\Component\Messenger\Transport\Receiver\MessageCountAwareInterface;
use Symfony\Component\Messenger\Transport\Receiver\QueueReceiverInterface;
use Symfony\Component\Messenger\Transport\Serialization\SerializerInterface;
use Symfony\Component\Messenger\Transport\SetupableTransportInterface;
use Symfony\Component\Messenger\Transport\TransportInterface;
use VorpalBunny\Exception;

/** What Messenger sees. Each part is made when it is first needed, since a web request only sends. */
class Transport implements
    TransportInterface,
    QueueReceiverInterface,
    ListableReceiverInterface,
    MessageCountAwareInterface,
    SetupableTransportInterface
{
    private ?Sender $sender = null;
    private ?Receiver $receiver = null;
    private ?Listing $listing = null;

    /** @internal Use TransportFactory. */
    public function __construct(
        private readonly string $name,
        private readonly Settings $settings,
        private readonly SerializerInterface $serializer,
        private readonly WorkerListener $worker,
        private readonly Log $log,
    ) {
        $transport = \WeakReference::create($this);
        $worker->register($name, static fn (?array $queues): array => $transport->get()?->consumers($queues) ?? []);
    }

    public function send(Envelope $envelope): Envelope
    {
        $this->sender ??= new Sender($this->settings, $this->serializer, $this->worker, $this->log);
        try {
            return $this->sender->send($envelope);
        } catch (Exception | \InvalidArgumentException $error) {
            throw self::failure($error);
        }
    }

    /** @param int $fetchSize Symfony's hint. The prefetch already spares the round trips that it is meant to. */
    public function get(int $fetchSize = 1): iterable
    {
        return $this->getFromQueues($this->settings->topology->queues);
    }

    public function getFromQueues(array $queueNames, int $fetchSize = 1): iterable
    {
        $this->releaseListed();
        try {
            yield from $this->receiver()->receive($queueNames);
        } catch (Exception $error) {
            throw self::failure($error);
        }
    }

    public function ack(Envelope $envelope): void
    {
        self::receipt($envelope)->ack();
    }

    public function reject(Envelope $envelope): void
    {
        self::receipt($envelope)->reject();
    }

    public function all(?int $limit = null): iterable
    {
        try {
            yield from $this->listing()->all($limit ?? PHP_INT_MAX);
        } catch (Exception $error) {
            throw self::failure($error);
        }
    }

    public function find(mixed $id): ?Envelope
    {
        try {
            return $this->listing()->find((string) $id);
        } catch (Exception $error) {
            throw self::failure($error);
        }
    }

    public function getMessageCount(): int
    {
        [$bunny, $topology] = [$this->settings->publisher, $this->settings->topology];
        try {
            $topology->ensure($bunny);
            $ready = static fn (string $queue): int => $bunny->inspectQueue($queue)['messages'] ?? 0;
            return array_sum(array_map($ready, $topology->queues)) + ($this->listing?->count() ?? 0);
        } catch (Exception $error) {
            throw self::failure($error);
        }
    }

    public function setup(): void
    {
        try {
            $this->settings->topology->declare($this->settings->publisher);
            $this->settings->topology->declareSymfonyDelayExchange($this->settings->publisher);
        } catch (Exception | \InvalidArgumentException $error) {
            throw self::failure($error);
        }
    }

    /** Gives back every message that it holds, and stops consuming until the next get(). */
    public function close(): void
    {
        $this->releaseListed();
        $this->receiver?->close();
    }

    /** Gives back what all() and find() have read. */
    public function releaseListed(): void
    {
        $this->listing?->release();
    }

    /** @return list<Consumer> */
    private function consumers(?array $queues): array
    {
        return $this->receiver()->consumers(array_map(strval(...), $queues ?? $this->settings->topology->queues));
    }

    private function receiver(): Receiver
    {
        return $this->receiver
            ??= new Receiver($this->name, $this->settings, new Decoder($this->serializer), $this->worker, $this->log);
    }

    private function listing(): Listing
    {
        return $this->listing ??= new Listing($this->settings, new Decoder($this->serializer));
    }

    private static function receipt(Envelope $envelope): Receipt
    {
        return ReceivedMessage::receiptOf($envelope)
            ?? throw new LogicException('This envelope was not received from a VorpalBunny transport.');
    }

    private static function failure(\Exception $error): TransportException
    {
        return new TransportException($error->getMessage(), (int) $error->getCode(), $error);
    }
}
