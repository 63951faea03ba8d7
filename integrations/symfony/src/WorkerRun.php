<?php

declare(strict_types=1);

namespace VorpalBunny\Symfony;

use VorpalBunny\Exception;
use VorpalBunny\Subscription;

/**
 * @internal The consumers of one running worker.
 *
 * That worker asks its transports in order, and if none has a message it sleeps for what is left of --sleep. So the
 * first of ours spends that time waiting on the queues of them all. A message ends the wait, and is found in the same
 * round. If none comes, no sleep is left.
 */
final class WorkerRun
{
    /** How long a queue's prefetched messages may wait while the worker is busy with other queues. */
    private const HOLD_SECONDS = 1.0;
    /** Jobs that are quicker than this widen the prefetch beyond one message. */
    private const QUICK_SECONDS = 0.1;
    private const OUTAGE_TICK = 0.5;

    /** @var list<Consumer> */
    private readonly array $all;
    /** Whether we can wait for all that the worker receives. Other transports, and polling, need their turn. */
    private readonly bool $isAllOurs;
    /** @var \WeakMap<Receipt, true> */
    private \WeakMap $handedOut;
    private ?Receipt $last = null;
    private float $lastAt = 0.0;
    private int $count = 0;
    private bool $wasSlow = false;
    private bool $hadQuickJob = false;
    private bool $wasIdle = false;
    private bool $mayHaveBatch = false;
    private bool $isInterrupted = false;
    private ?Subscription $awaited = null;

    /** @param array<string, list<Consumer>> $consumers By transport, in the worker's order. */
    public function __construct(
        private readonly array $consumers,
        private readonly bool $hasOthers,
        private readonly WorkerLimits $limits,
    ) {
        $this->all = array_merge(...array_values($consumers));
        $this->isAllOurs = !$hasOthers && array_filter($this->all, static fn (Consumer $one) => $one->polls()) === [];
        $this->handedOut = new \WeakMap();
    }

    public function serves(string $transport): bool
    {
        return isset($this->consumers[$transport]);
    }

    public function handOut(Receipt $receipt, Consumer $source): void
    {
        [$this->last, $this->lastAt, $this->mayHaveBatch] = [$receipt, microtime(true), true];
        $this->handedOut[$receipt] = true;
        $this->count++;
        if ($this->wasSlow) {
            $this->pause(static fn (Consumer $consumer): bool => $consumer !== $source);
        }
    }

    /**
     * The ack of a worker's last message would fetch another, only for it to go back marked as redelivered. After quick
     * jobs many go back anyway, and a quorum queue can lose an ack that comes between their release and the close.
     */
    public function beforeSettling(): void
    {
        $isAtLimit = $this->count >= $this->limits->messages || microtime(true) > $this->limits->endsAt;
        if (($isAtLimit || $this->isInterrupted) && !$this->hadQuickJob) {
            $this->pause(static fn (): bool => true);
        }
    }

    public function endRound(bool $isIdle): void
    {
        [$now, $this->wasIdle, $this->isInterrupted] = [microtime(true), $isIdle, false];
        $this->wasSlow = false;
        if ($this->last !== null) {
            $this->last->rejectIfDue();
            $this->last = null;
            $this->wasSlow = $now - $this->lastAt > self::HOLD_SECONDS;
            $this->hadQuickJob = $this->hadQuickJob || $now - $this->lastAt < self::QUICK_SECONDS;
        }
        if (!$isIdle && count($this->all) + (int) $this->hasOthers > 1) {
            // No queue is asked during a job, so a long one is no sign that a queue is being passed over.
            $began = $this->wasSlow ? $this->lastAt : $now;
            $this->pause(static fn (Consumer $consumer): bool => $consumer->askedAt < $began - self::HOLD_SECONDS);
        }
    }

    /** For a signal handler. */
    public function interrupt(): void
    {
        $this->isInterrupted = true;
        $this->awaited?->interrupt();
    }

    public function mayWaitForBroker(float $since): bool
    {
        return !$this->isInterrupted && $this->limits->mayWaitForBroker($since);
    }

    /**
     * @param float $since When that transport was asked.
     * @return bool Whether it should look again.
     */
    public function awaitMessage(string $transport, float $since): bool
    {
        if ($transport !== (string) array_key_first($this->consumers) || $this->isInterrupted || $this->owesFlush()) {
            return false;
        }
        $own = $this->consumers[$transport];
        $outage = $this->blockingOutage();
        if ($outage !== null && !$this->mayWaitForBroker($since)) {
            return $this->limits->isCommand ? false : throw $outage;
        }
        if ($outage === null && !$this->isAllOurs && !$this->wasIdle) {
            return false;
        }
        $ready = $this->select($outage === null ? $this->limits->sleep : self::OUTAGE_TICK);
        return $ready === null ? ($outage ?? $this->blockingOutage()) !== null : in_array($ready, $own, true);
    }

    public function close(): void
    {
        foreach ($this->all as $consumer) {
            $consumer->close();
        }
    }

    /** An empty round is what makes the worker flush its batch handlers, so the first after a message comes at once. */
    private function owesFlush(): bool
    {
        [$mayHaveBatch, $this->mayHaveBatch] = [$this->mayHaveBatch, false];
        foreach ($mayHaveBatch ? $this->handedOut : [] as $receipt => $_) {
            if (!$receipt->isSettled()) {
                return true;
            }
        }
        return false;
    }

    /** @return ?Consumer The first that has a message, within that time. */
    private function select(float $seconds): ?Consumer
    {
        $subscriptions = array_filter(array_map(static fn (Consumer $one) => $one->subscription(), $this->all));
        $seconds = $this->isInterrupted ? 0.0 : max(0.0, min($seconds, $this->limits->endsAt - microtime(true)));
        if ($subscriptions === []) {
            usleep(max(0, (int) ($seconds * 1e6)));
            return null;
        }
        try {
            $this->awaited = reset($subscriptions);
            $ready = Subscription::select(array_values($subscriptions), $seconds);
        } finally {
            $this->awaited = null;
        }
        return $ready === null ? null : $this->all[(int) array_search($ready, $subscriptions, true)];
    }

    /**
     * An empty round would tell listeners that the queues are empty, so there is none during an outage. The exception
     * is a worker with a source that still works, and that only a new round would ask.
     */
    private function blockingOutage(): ?Exception
    {
        $outages = array_filter(array_map(static fn (Consumer $one) => $one->outage(), $this->all));
        $isBlocking = $this->isAllOurs || (!$this->hasOthers && count($outages) === count($this->all));
        return $isBlocking ? array_shift($outages) : null;
    }

    /** @param \Closure(Consumer): bool $isChosen */
    private function pause(\Closure $isChosen): void
    {
        foreach (array_filter($this->all, $isChosen) as $consumer) {
            $consumer->pause();
        }
    }
}
