<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Symfony;

/** A message whose name says what its handler does: see JobHandler. */
final class Job
{
    public function __construct(public readonly string $name)
    {
    }
}
