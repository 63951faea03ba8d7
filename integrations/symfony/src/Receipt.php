<?php

declare(strict_types=1);

namespace VorpalBunny\Symfony;

use VorpalBunny\Delivery;

/** @internal A delivery that Messenger has been handed, and has to settle. */
final class Receipt
{
    private bool $isSettled = false;
    private bool $isRetried = false;
    private bool $isRejectionDue = false;

    /**
     * @param bool $hasCrashed Its last run never finished, so Messenger is to count a failure and not run it.
     * @param ?\Closure(): void $afterSettling
     */
    public function __construct(
        public readonly Delivery $delivery,
        public readonly bool $hasCrashed = false,
        private readonly ?\Closure $afterSettling = null,
    ) {
    }

    public function isSettled(): bool
    {
        return $this->isSettled;
    }

    public function ack(): void
    {
        $this->settle(isRejection: false);
    }

    /**
     * Messenger rejects a crashed message first, and sends its retry or its copy for the failure transport afterwards.
     * A second crash in between would lose it, so that rejection waits for noteCopy() or rejectIfDue().
     */
    public function reject(): void
    {
        $this->isRejectionDue = true;
        if (!$this->hasCrashed) {
            $this->rejectIfDue();
        }
    }

    public function rejectIfDue(): void
    {
        if ($this->isRejectionDue) {
            // Rejecting a message that has been retried would also put a copy in the queue's dead-letter exchange.
            $this->settle(isRejection: !$this->isRetried);
        }
    }

    /** The broker has confirmed a copy that takes this message's place. */
    public function noteCopy(bool $isRetry): void
    {
        $this->isRetried = $isRetry;
        $this->rejectIfDue();
    }

    private function settle(bool $isRejection): void
    {
        if ($this->isSettled) {
            return;
        }
        $this->isSettled = true;
        try {
            $isRejection ? $this->delivery->reject(false) : $this->delivery->ack();
        } catch (\LogicException) {
            // Its transport has been closed or reset since, and that gave it back to its queue.
        }
        if ($this->afterSettling !== null) {
            ($this->afterSettling)();
        }
    }
}
