<?php

declare(strict_types=1);

namespace VorpalBunny\Laravel\Work;

use Psr\Log\LoggerInterface;
use VorpalBunny\Delivery;
use VorpalBunny\Laravel\Message;
use VorpalBunny\Laravel\Settings;
use VorpalBunny\Laravel\Topology;

/**
 * One attempt at a job, and the ways that it can end. Only the first of them counts.
 *
 * @psalm-import-type Properties from Message
 */
final class Attempt
{
    /** As the extension declares a dead queue: reading it must never drop a message. */
    private const DEAD_QUEUE = ['x-queue-type' => 'quorum', 'x-delivery-limit' => 2147483647];

    /** Counts from 1. */
    public readonly int $number;
    private bool $hasEnded = false;

    public function __construct(
        public readonly Delivery $delivery,
        private readonly Settings $settings,
        private readonly RunNotes $notes,
        private readonly LoggerInterface $log,
    ) {
        $this->number = Message::attemptsBefore($delivery) + 1;
    }

    /** Returns false if this attempt has already cost a worker its life. The job is then queued for the next one. */
    public function begin(): bool
    {
        try {
            if ($this->notes->begin($this->delivery)) {
                return true;
            }
        } catch (\Throwable $trouble) {
            $this->log->warning("A crash of {$this->describe()} would not be counted: {$trouble->getMessage()}");
            return true;
        }
        $this->log->warning("A worker died or lost its connection in attempt $this->number of {$this->describe()}.");
        // With no id, the note may be that of an identical message which is running now. The copy gets an id.
        $this->requeue(isset($this->delivery->properties['message_id']) ? $this->number : $this->number - 1, 0);
        return false;
    }

    public function hasEnded(): bool
    {
        return $this->hasEnded;
    }

    public function ack(): void
    {
        $this->end($this->delivery->ack(...));
    }

    /** The queue's own dead-letter settings apply. */
    public function reject(): void
    {
        $this->end(fn () => $this->delivery->reject(false));
    }

    public function retry(int $seconds): void
    {
        $this->requeue($this->number, $seconds);
    }

    /** For a message that can go neither on nor to the failure store. */
    public function setAside(string $why): void
    {
        $this->replace(function (\VorpalBunny $bunny) use ($why): void {
            $dead = "{$this->delivery->queue}.dead";
            (new Topology($bunny))->ensureQueue($dead, self::DEAD_QUEUE);
            /** @var Properties $properties */
            $properties = ['expiration' => null] + $this->delivery->properties;
            $bunny->publish('', $dead, $this->delivery->body, $properties);
            $this->log->error("Moved {$this->describe()} to '$dead', as $why");
        });
    }

    private function requeue(int $attempts, int $seconds): void
    {
        $this->replace(function (\VorpalBunny $bunny) use ($attempts, $seconds): void {
            $copy = Message::of(
                $this->delivery->body,
                $this->settings->layout,
                attempts: $attempts,
                delay: $seconds,
                inherited: $this->delivery->properties,
            );
            // Through an exchange, the copy could also reach queues whose own copy of the job has succeeded.
            $bunny->publish('', $this->delivery->queue, $copy->body, $copy->properties);
        });
    }

    /** @param \Closure(\VorpalBunny): void $publishCopy */
    private function replace(\Closure $publishCopy): void
    {
        $this->end(function () use ($publishCopy): void {
            // After a lost connection the broker has put the job back itself, and a copy would make two of it.
            if ($this->delivery->isLive()) {
                $publishCopy($this->settings->address->forReceiving());
            }
            $this->delivery->ack();
        });
    }

    /** @param \Closure(): void $settle */
    private function end(\Closure $settle): void
    {
        if ($this->hasEnded) {
            return;
        }
        $this->hasEnded = true;
        try {
            $settle();
        } catch (\Throwable $noCopy) {
            $this->delivery->release();
            throw $noCopy;
        }
        try {
            $this->notes->end($this->delivery);
        } catch (\Throwable $trouble) {
            $this->log->warning("A note of {$this->describe()} is left to expire: {$trouble->getMessage()}");
        }
    }

    private function describe(): string
    {
        $properties = $this->delivery->properties;
        $id = addcslashes((string) ($properties['correlation_id'] ?? $properties['message_id'] ?? ''), "\0..\37");
        return "job '$id' from queue '{$this->delivery->queue}'";
    }
}
