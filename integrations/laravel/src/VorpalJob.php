<?php

declare(strict_types=1);

namespace VorpalBunny\Laravel;

use Illuminate\Container\Container;
use Illuminate\Contracts\Queue\Job as JobContract;
use Illuminate\Queue\Jobs\Job;
use Illuminate\Queue\MaxAttemptsExceededException;
use Illuminate\Support\Arr;
use VorpalBunny\Delivery;
use VorpalBunny\Laravel\Work\Attempt;

/** For messages that are not Laravel's own, extend it and name your class in `options.queue.job`. */
class VorpalJob extends Job implements JobContract
{
    /** @var ?array<array-key, mixed> */
    private ?array $decoded = null;
    private bool $isFailing = false;
    /** @var ?\Closure(): void What fail() still has to do for the job's own failed() method. */
    private ?\Closure $afterFailureIsStored = null;

    final public function __construct(Container $container, private readonly Attempt $attempt, string $connectionName)
    {
        $this->container = $container;
        $this->connectionName = $connectionName;
        $this->queue = $attempt->delivery->queue;
    }

    public function delivery(): Delivery
    {
        return $this->attempt->delivery;
    }

    // The next three have no return type, so that a subclass that was written without one still loads.

    /** @return string */
    public function getJobId()
    {
        return (string) ($this->payload()['id'] ?? $this->uuid() ?? $this->delivery()->properties['message_id'] ?? '');
    }

    /** @return string */
    public function getRawBody()
    {
        return $this->delivery()->body;
    }

    /**
     * The worker asks for it a dozen times for each job.
     *
     * @return array<array-key, mixed>
     */
    public function payload()
    {
        return $this->decoded ??= Arr::wrap(parent::payload());
    }

    public function attempts(): int
    {
        return $this->attempt->number;
    }

    public function delete(): void
    {
        parent::delete();
        if (!$this->isFailing) {
            $this->attempt->ack();
        }
    }

    public function markAsFailed(): void
    {
        parent::markAsFailed();
        if (!$this->isFailing) {
            $this->attempt->reject();
        }
    }

    /** @param \DateTimeInterface|\DateInterval|int $delay */
    public function release(mixed $delay = 0): void
    {
        parent::release();
        $this->attempt->retry($this->secondsUntil($delay));
    }

    /**
     * Laravel would delete the job first, and lose it if the failure store is down.
     *
     * @param ?\Throwable $e
     */
    public function fail(mixed $e = null): void
    {
        if ($this->isDeleted()) {
            parent::fail($e);
            return;
        }
        $this->isFailing = true;
        try {
            parent::fail($e);
        } catch (\Throwable $unstored) {
            $this->attempt->setAside("its failure could not be recorded: {$unstored->getMessage()}");
            throw $unstored;
        } finally {
            $this->isFailing = false;
        }
        $this->attempt->reject();
        value($this->afterFailureIsStored);
    }

    /** @param ?\Throwable $e */
    protected function failed(mixed $e): void
    {
        // A job that has used up its attempts without throwing may have killed its workers merely by being
        // unserialized, which its failed() method needs too.
        if ($e instanceof MaxAttemptsExceededException) {
            $this->afterFailureIsStored = fn () => parent::failed($e);
            return;
        }
        try {
            parent::failed($e);
        } catch (\Throwable $thrown) {
            $this->afterFailureIsStored = static fn () => throw $thrown;
        }
    }
}
