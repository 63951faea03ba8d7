<?php

namespace VorpalBunny;

/**
 * What VorpalBunny::deadLetters() returns. It can be gone through once. Until it ends or is destroyed, no one else sees
 * the letters that it has given.
 *
 * @implements \Iterator<int, DeadLetter>
 */
final class DeadLetterIterator implements \Iterator
{
    public function current(): ?DeadLetter
    {
    }

    public function key(): int
    {
    }

    public function next(): void
    {
    }

    public function rewind(): void
    {
    }

    public function valid(): bool
    {
    }
}
