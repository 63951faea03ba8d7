<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Symfony;

/** For the benchmark. It does nothing, except to note when a job named "timed" starts. */
final class TimingHandler
{
    public function __construct(private readonly string $directory)
    {
    }

    public function __invoke(Job $job): void
    {
        $job->name === 'timed' && file_put_contents("$this->directory/runs", hrtime(true) . "\n", FILE_APPEND);
    }
}
