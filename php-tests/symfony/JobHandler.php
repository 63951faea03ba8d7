<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Symfony;

use Symfony\Component\Messenger\Exception\UnrecoverableMessageHandlingException;

/** Writes each run in the application's journal, and then does what the first word of the job's name says. */
final class JobHandler
{
    public function __construct(private readonly string $directory)
    {
    }

    public function __invoke(Job $job): void
    {
        file_put_contents("$this->directory/runs", "$job->name\n", FILE_APPEND);
        if (file_exists("$this->directory/mended")) {
            return;
        }
        $words = explode(' ', $job->name);
        if ($words[0] === 'waits') {
            array_shift($words);
            while (!file_exists("$this->directory/go")) {
                usleep(5000);
            }
        }
        $isFirst = fn () => @mkdir("$this->directory/ran-$job->name");
        match ($words[0] ?? '') {
            'fails' => throw new \RuntimeException("The job $job->name failed"),
            'fails-once' => $isFirst() && throw new \RuntimeException('Not yet'),
            'fails-at-length' => throw new \RuntimeException(str_repeat('é', 100_000)),
            'invalid' => throw new UnrecoverableMessageHandlingException("The job $job->name is invalid"),
            'kills' => posix_kill(getmypid(), SIGKILL),
            'kills-once' => $isFirst() && posix_kill(getmypid(), SIGKILL),
            'sleeps' => usleep((int) ($words[1] * 1e6)),
            default => null,
        };
    }
}
