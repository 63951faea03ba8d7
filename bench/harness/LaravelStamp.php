<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Harness;

use Illuminate\Bus\Queueable;
use Illuminate\Contracts\Queue\ShouldQueue;
use VorpalBunny\Tests\Laravel\Task;

/** A job that does nothing, or notes the nanosecond at which it started. */
final class LaravelStamp implements ShouldQueue
{
    use Queueable;

    public function __construct(private readonly bool $notesTime = false)
    {
    }

    public function handle(): void
    {
        $this->notesTime && Task::note((string) hrtime(true));
    }
}
