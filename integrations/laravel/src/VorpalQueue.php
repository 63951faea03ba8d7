<?php

declare(strict_types=1);

namespace VorpalBunny\Laravel;

use Illuminate\Contracts\Foundation\Application;
use Illuminate\Contracts\Queue\ClearableQueue;
use Illuminate\Contracts\Queue\Queue as QueueContract;
use Illuminate\Queue\Attributes\Delay;
use Illuminate\Queue\Queue;
use Illuminate\Support\Str;
use VorpalBunny\Laravel\Work\Receiver;

final class VorpalQueue extends Queue implements QueueContract, ClearableQueue
{
    private readonly Sender $sender;
    private ?Receiver $receiver = null;

    public function __construct(private readonly Application $app, private readonly Settings $settings)
    {
        $this->sender = new Sender($this->bunny(), $settings);
        $this->dispatchAfterCommit = $settings->afterCommit;
        // A web server's process only dispatches, and is spared loading what a worker needs.
        if ($app->runningInConsole()) {
            $this->receiver()->followWorkers($this->getConnectionName(...));
        }
    }

    /**
     * @param object|string $job
     * @param \UnitEnum|string|null $queue
     */
    public function push(mixed $job, mixed $data = '', mixed $queue = null): mixed
    {
        return $this->later(null, $job, $data, $queue);
    }

    /**
     * @param \DateTimeInterface|\DateInterval|int|null $delay
     * @param object|string $job
     * @param \UnitEnum|string|null $queue
     */
    public function later(mixed $delay, mixed $job, mixed $data = '', mixed $queue = null): mixed
    {
        $name = $this->getQueue($queue);
        $send = function (string $payload) use ($job, $delay, $name): ?string {
            $seconds = $delay === null ? 0 : $this->secondsUntil($delay);
            $message = Message::of($payload, $this->settings->layout, is_object($job) ? $job : null, delay: $seconds);
            $this->sender->send($name, $message);
            return $message->id;
        };
        return $this->enqueueUsing($job, $this->createPayload($job, $name, $data, $delay), $name, $delay, $send);
    }

    /** @param array<array-key, mixed> $options Any of `exchange`, `exchange_type` and `attempts`. */
    public function pushRaw(mixed $payload, mixed $queue = null, array $options = []): ?string
    {
        $message = Message::of((string) $payload, $this->settings->layout, attempts: (int) ($options['attempts'] ?? 0));
        $given = static fn (string $key): ?string => isset($options[$key]) ? (string) $options[$key] : null;
        $this->sender->send($this->getQueue($queue), $message, $given('exchange'), $given('exchange_type'));
        return $message->id;
    }

    /**
     * @param array<array-key, mixed> $jobs
     * @param \UnitEnum|string|null $queue
     */
    public function bulk(mixed $jobs, mixed $data = '', mixed $queue = null): void
    {
        $this->sender->together(function () use ($jobs, $data, $queue): void {
            /** @var object|string $job */
            foreach (collect($jobs)->all() as $job) {
                $this->later(is_object($job) ? $this->delayOf($job) : null, $job, $data, $queue);
            }
        });
    }

    public function pop(mixed $queue = null): ?VorpalJob
    {
        return $this->receiver()->pop($this->getQueue($queue), $this->container, $this->connectionName);
    }

    public function size(mixed $queue = null): int
    {
        return $this->bunny()->inspectQueue($this->getQueue($queue))['messages'] ?? 0;
    }

    public function pendingSize(mixed $queue = null): int
    {
        return $this->size($queue);
    }

    /** AMQP can count only the jobs that are ready. The same goes for reservedSize(). */
    public function delayedSize(mixed $queue = null): int
    {
        return 0;
    }

    public function reservedSize(mixed $queue = null): int
    {
        return 0;
    }

    /** Looking at the first job would mark it as redelivered. */
    public function creationTimeOfOldestPendingJob(mixed $queue = null): ?int
    {
        return null;
    }

    public function clear(mixed $queue): int
    {
        $name = $this->getQueue($queue);
        return $this->bunny()->inspectQueue($name) === null ? 0 : $this->bunny()->purgeQueue($name);
    }

    public function getQueue(mixed $queue = null): string
    {
        $name = (string) match (true) {
            $queue instanceof \BackedEnum => $queue->value,
            $queue instanceof \UnitEnum => $queue->name,
            default => $queue,
        };
        $name = trim($name) === '' ? $this->settings->queue : trim($name);
        // Since Laravel 13 an application can forward one queue to another.
        return method_exists(Queue::class, 'resolveQueue') ? $this->resolveQueue($name) : $name;
    }

    /** The extension's object that this connection publishes with. */
    public function bunny(): \VorpalBunny
    {
        return $this->settings->address->forPublishing();
    }

    /**
     * @param object|string $job
     * @param string $queue
     * @return array<array-key, mixed>
     */
    protected function createPayloadArray(mixed $job, mixed $queue, mixed $data = ''): array
    {
        return parent::createPayloadArray($job, $queue, $data) + ['id' => (string) Str::uuid()];
    }

    private function receiver(): Receiver
    {
        return $this->receiver ??= new Receiver($this->app, $this->settings);
    }

    /** @return \DateTimeInterface|\DateInterval|int|null */
    private function delayOf(object $job): mixed
    {
        // Since Laravel 13 an attribute can give it.
        /** @var \DateTimeInterface|\DateInterval|int|null */
        return class_exists(Delay::class) ? $this->getAttributeValue($job, Delay::class, 'delay') : $job->delay ?? null;
    }
}
