<?php

declare(strict_types=1);

namespace VorpalBunny\Symfony;

use VorpalBunny\Delivery;
use VorpalBunny\Exception;
use VorpalBunny\RefusedException;
use VorpalBunny\Subscription;
use VorpalBunny\UnavailableException;
use VorpalBunny\UnconfirmedException;

/** @internal Takes messages from one queue. It connects when it is first asked, and outlasts outages. */
final class Consumer
{
    private const SECONDS_BETWEEN_ATTEMPTS = 0.5;

    /** When the worker last wanted a message from it. */
    public float $askedAt = 0.0;
    private ?Subscription $subscription = null;
    private bool $isPaused = false;
    /** Why the last attempt to subscribe or poll failed. A subscription keeps track of its own outages. */
    private ?Exception $failure = null;
    private float $failedAt = 0.0;
    private bool $hasLoggedOutage = false;

    public function __construct(
        private readonly string $queue,
        private readonly Settings $settings,
        private readonly Log $log,
    ) {
    }

    /** Null means that the queue is empty, unless outage() has a reason. */
    public function next(): ?Delivery
    {
        try {
            return $this->take();
        } catch (RefusedException $refusal) {
            $this->close();
            if ($refusal->getCode() !== 404 || !$this->settings->topology->isAutomatic) {
                throw $refusal;
            }
            $this->log->error("the queue $this->queue has gone, and is declared again", $refusal);
            return $this->unlessAway(function (): ?Delivery {
                $this->settings->topology->declare($this->settings->broker);
                return $this->take();
            });
        }
    }

    public function polls(): bool
    {
        return $this->settings->prefetch === 0;
    }

    /** One that is receiving, or null if the broker has been away from the start. */
    public function subscription(): ?Subscription
    {
        $this->askedAt = microtime(true);
        if ($this->isPaused) {
            $this->isPaused = false;
            $this->subscription?->resume();
        }
        return $this->polls() ? null : $this->subscription ??= $this->unlessAway(
            fn (): Subscription => $this->settings->broker->subscribe($this->queue, $this->settings->prefetch),
        );
    }

    public function outage(): ?Exception
    {
        $outage = $this->isPaused ? null : $this->subscription?->outage() ?? $this->failure;
        if ($outage !== null && !$this->hasLoggedOutage) {
            $this->log->error("the queue $this->queue is out of reach, and the worker keeps trying", $outage);
        }
        $this->hasLoggedOutage = $outage !== null;
        return $outage;
    }

    /** Lets other workers have what it has prefetched, until it is asked again. */
    public function pause(): void
    {
        if ($this->subscription === null || $this->isPaused) {
            return;
        }
        $this->isPaused = true;
        try {
            $this->subscription->pause();
        } catch (Exception $error) {
            $this->log->error("prefetched messages may be slow to go back to the queue $this->queue", $error);
        }
    }

    public function close(): void
    {
        $this->subscription?->close();
        [$this->subscription, $this->isPaused] = [null, false];
    }

    private function take(): ?Delivery
    {
        return $this->polls()
            ? $this->unlessAway(fn (): ?Delivery => $this->settings->broker->get($this->queue))
            : $this->subscription()?->next(0);
    }

    /**
     * @template T
     * @param \Closure(): T $action
     * @return ?T
     */
    private function unlessAway(\Closure $action): mixed
    {
        if (microtime(true) < $this->failedAt + self::SECONDS_BETWEEN_ATTEMPTS) {
            return null;
        }
        try {
            $this->failure = null;
            $this->settings->topology->ensure($this->settings->broker);
            return $action();
        } catch (UnavailableException | UnconfirmedException $error) {
            [$this->failure, $this->failedAt] = [$error, microtime(true)];
            return null;
        }
    }
}
