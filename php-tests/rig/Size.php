<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

final class Size
{
    /** Loads are small enough for every run, unless VB_FULL_SIZE=1. */
    public static function of(int $quick, int $full): int
    {
        return getenv('VB_FULL_SIZE') ? $full : $quick;
    }
}
