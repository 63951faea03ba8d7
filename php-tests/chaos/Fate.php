<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

/** What a job does to its handler. It follows from the job's name, so every worker treats it alike. */
enum Fate: string
{
    case Healthy = 'healthy';
    case Stalls = 'stalls';
    case FailsOnce = 'fails-once';
    case AlwaysFails = 'always-fails';
    case Invalid = 'invalid';
    case KillsOnce = 'kills-once';
    case AlwaysKills = 'always-kills';
    /** Its handler calls reject(true) for its first two seconds, as one does while a database is down. */
    case Requeued = 'requeued';

    /** A name that ends in a fate's has that fate. Others draw theirs from a hash. */
    public static function of(string $job): self
    {
        $draw = hexdec(substr(md5($job), 0, 7)) % 20_000;
        return self::tryFrom(substr(strrchr($job, '.'), 1)) ?? match (true) {
            $draw < 2 => self::AlwaysKills,
            $draw < 6 => self::KillsOnce,
            $draw < 10 => self::Stalls,
            $draw < 14 => self::Requeued,
            $draw < 34 => self::Invalid,
            $draw < 54 => self::AlwaysFails,
            $draw < 254 => self::FailsOnce,
            default => self::Healthy,
        };
    }
}
