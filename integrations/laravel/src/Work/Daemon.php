<?php

declare(strict_types=1);

namespace VorpalBunny\Laravel\Work;

use Illuminate\Queue\Worker;
use Illuminate\Queue\WorkerOptions;
use VorpalBunny\Delivery;
use VorpalBunny\Exception;

/**
 * One run of `queue:work`, as the driver sees it. Laravel's worker goes in rounds: it pops each queue until one has a
 * job, and if none has, it sleeps for `--sleep` and perhaps stops for `--stop-when-empty`.
 *
 * We set its sleep to zero, and wait on the subscriptions before the next round instead, so that a new job ends the
 * wait. That round then gets no job. The worker thus checks for `queue:restart`, maintenance and its limits between
 * the wait and the job, as it does after its own sleep.
 */
final class Daemon
{
    /** A wait sees a signal to stop or pause within this long. */
    private const SLICE_SECONDS = 0.2;
    /** A queue that earlier ones have kept from its turn for this long gives back its prefetched jobs. */
    private const STARVED_SECONDS = 1.0;

    /** The options as the user gave them. */
    private readonly WorkerOptions $given;
    /** `--stop-when-empty-for`, which only newer releases of Laravel have. */
    private readonly bool $stopsWhenEmptyFor;
    private float $roundBegan = 0.0;
    private bool $foundNothing = false;
    private bool $hasJustWaited = false;
    private ?Exception $refusal = null;

    private function __construct(
        private readonly Worker $worker,
        private readonly WorkerOptions $options,
        private readonly Subscriptions $subscriptions,
    ) {
        $this->given = clone $options;
        $this->stopsWhenEmptyFor = array_key_exists('stopWhenEmptyFor', get_object_vars($options));
        $options->sleep = 0;
    }

    /** Gives null unless a worker's loop is among the callers. No event of Laravel 10 or 11 carries its options. */
    public static function find(Subscriptions $subscriptions): ?self
    {
        /** @var list<array{function: string, object?: object, args?: list<object|scalar|null>}> $calls */
        $calls = debug_backtrace(DEBUG_BACKTRACE_PROVIDE_OBJECT);
        foreach ($calls as $call) {
            [$worker, $options] = [$call['object'] ?? null, $call['args'][2] ?? null];
            if ($call['function'] === 'daemon' && $worker instanceof Worker && $options instanceof WorkerOptions) {
                return new self($worker, $options, $subscriptions);
            }
        }
        return null;
    }

    public function beginRound(): void
    {
        // Laravel swallows what pop() throws. From here it ends the command, with a status that says so.
        if ($this->refusal !== null && $this->given->stopWhenEmpty) {
            throw $this->refusal;
        }
        $this->hasJustWaited = $this->foundNothing && !$this->hasJustWaited;
        $this->letStopAsEmpty(!$this->hasJustWaited);
        // After a round with no job, a queue that was not popped is one that the application has paused.
        $this->subscriptions->pauseUnasked($this->roundBegan - ($this->hasJustWaited ? 0 : self::STARVED_SECONDS));
        if ($this->hasJustWaited) {
            $this->wait();
        }
        [$this->roundBegan, $this->foundNothing] = [microtime(true), true];
    }

    public function next(string $queue): ?Delivery
    {
        if ($this->hasJustWaited || $this->isInterrupted()) {
            $this->letStopAsEmpty(false);
            return null;
        }
        try {
            $delivery = $this->subscriptions->next($queue);
        } catch (Exception $refusal) {
            $this->letStopAsEmpty(false);
            throw $this->refusal = $refusal;
        }
        if ($delivery !== null) {
            $this->foundNothing = false;
        } elseif ($this->mayStopAsEmpty() && !$this->subscriptions->isEmpty($queue)) {
            $this->letStopAsEmpty(false);
        }
        return $delivery;
    }

    public function end(): void
    {
        $this->letStopAsEmpty(true);
        $this->options->sleep = $this->given->sleep;
    }

    private function wait(): void
    {
        $end = microtime(true) + ((float) $this->given->sleep ?: 1.0);
        while (($left = $end - microtime(true)) > 0 && !$this->isInterrupted()) {
            if ($this->subscriptions->wait(min($left, self::SLICE_SECONDS))) {
                return;
            }
        }
    }

    private function isInterrupted(): bool
    {
        return $this->worker->shouldQuit || $this->worker->paused;
    }

    private function mayStopAsEmpty(): bool
    {
        return $this->options->stopWhenEmpty || ($this->stopsWhenEmptyFor && $this->options->stopWhenEmptyFor > 0);
    }

    /** To the worker, a round with no job means that the queues are empty. It must not stop where they may not be. */
    private function letStopAsEmpty(bool $may): void
    {
        $this->options->stopWhenEmpty = $may && $this->given->stopWhenEmpty;
        if ($this->stopsWhenEmptyFor) {
            $this->options->stopWhenEmptyFor = $may ? $this->given->stopWhenEmptyFor : 0;
        }
    }
}
