<?php

namespace VorpalBunny;

/** Comes from VorpalBunny::deadLetters(). What was not recorded is null. */
final class DeadLetter
{
    public readonly Delivery $delivery;
    /** How many attempts failed. */
    public readonly int $attempts;
    /** The class of what the handler threw. After a crash or reject(false) there is none. */
    public readonly ?string $exception;
    /** The exception's message, or else what happened. */
    public readonly ?string $error;
    /** The exception's file and line. */
    public readonly ?string $location;
    /** The worker's. */
    public readonly ?string $host;
    public readonly ?\DateTimeImmutable $failed_at;

    /**
     * Moves it back to its queue, at attempt 1. Returning proves that the queue has it.
     *
     * @throws RefusedException The queue refused it, or the loop has ended and the letter has gone since.
     */
    public function replay(): void
    {
    }

    /** Deletes it for good. */
    public function discard(): void
    {
    }
}
