<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Harness;

final class Cpu
{
    /** User and system time of all threads. /proc/PID/stat counts in steps too coarse for a short turn. */
    public static function microseconds(int $pid): float
    {
        if ($pid === getmypid()) {
            $used = getrusage();
            return ($used['ru_utime.tv_sec'] + $used['ru_stime.tv_sec']) * 1e6
                + $used['ru_utime.tv_usec'] + $used['ru_stime.tv_usec'];
        }
        $threads = glob("/proc/$pid/task/*/schedstat");
        return array_sum(array_map(fn (string $file) => (int) @file_get_contents($file), $threads)) / 1e3;
    }
}
