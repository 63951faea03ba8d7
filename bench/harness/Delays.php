<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Harness;

/** The delays that all contenders use. */
final class Delays
{
    /** Longer than a turn, so that no message is on its way onwards while others are being timed. */
    private const MILLISECONDS = 2000;

    /** By how much they vary either way. Symfony's retries vary by 0.1. */
    public static float $jitter = 0.0;

    public static function nextMilliseconds(): int
    {
        $spread = (int) (self::MILLISECONDS * self::$jitter);
        return self::MILLISECONDS + mt_rand(-$spread, $spread);
    }
}
