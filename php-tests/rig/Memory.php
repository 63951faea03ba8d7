<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

/** Resident memory that is a process's own, which counts Rust's allocations as well as PHP's. */
final class Memory
{
    public static function of(int|string $pid = 'self', string $field = 'RssAnon'): int
    {
        preg_match("/^$field:\s*(\d+) kB/m", file_get_contents("/proc/$pid/status"), $match);
        return $match[1] << 10;
    }

    /** @return list<int> The bytes in use each time that the script called $mark(). */
    public static function marks(string $code, array $variables): array
    {
        $prologue = 'require $memory; $marks = [];
            $mark = function () use (&$marks) { $marks[] = ' . self::class . '::of(); };
            $mark();';
        $variables['memory'] = __FILE__;
        return Php::evaluate("$prologue $code return array_slice(\$marks, 1);", $variables, [], Size::of(120, 3600));
    }
}
