<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

final class Wait
{
    /** Polls until $condition gives something truthy, and returns that. */
    public static function until(callable $condition, string $what, float $seconds = 15): mixed
    {
        $deadline = microtime(true) + $seconds;
        for ($pause = 1000; !($result = $condition()); $pause = min(2 * $pause, 30_000)) {
            if (microtime(true) > $deadline) {
                throw new \RuntimeException("Waited $seconds s for $what");
            }
            usleep($pause);
        }
        return $result;
    }
}
