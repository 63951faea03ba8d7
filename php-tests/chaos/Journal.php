<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

/** What the handlers of one queue did, kept in files so that it outlives their workers. */
final class Journal
{
    public function __construct(private readonly string $directory)
    {
    }

    public function noteHandled(Copy $copy): void
    {
        // SIGKILL can cut a write short. With the line break in front, that spoils no other line.
        $line = "\n$copy->message\t$copy->messageId\t" . (int) $copy->isIntact;
        file_put_contents("$this->directory/handled", $line, FILE_APPEND);
    }

    /** @return \Generator<Copy> */
    public function handled(): \Generator
    {
        foreach ($this->progress() ? file("$this->directory/handled", FILE_IGNORE_NEW_LINES) : [] as $line) {
            if (preg_match('/^(\S+)\t(\S+)\t([01])$/', $line, $field)) {
                yield new Copy($field[1], $field[2], (bool) $field[3]);
            }
        }
    }

    /** A number that grows with each handled job. */
    public function progress(): int
    {
        clearstatcache();
        return (int) @filesize("$this->directory/handled");
    }

    public function noteFailure(string $job): void
    {
        // Making a link writes its name and its content in one step, and only the first time.
        @symlink((string) microtime(true), "$this->directory/failed-$job");
    }

    /** When the job first failed, or null if it never has. */
    public function firstFailure(string $job): ?float
    {
        return (float) @readlink("$this->directory/failed-$job") ?: null;
    }
}
