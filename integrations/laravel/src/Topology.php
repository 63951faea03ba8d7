<?php

declare(strict_types=1);

namespace VorpalBunny\Laravel;

use VorpalBunny\RefusedException;

/** Declares what is missing. What exists is used as it is, whoever made it and with whatever settings. */
final class Topology
{
    private const FORBIDDEN = 403;
    private const EXISTS_OTHERWISE = 406;

    public function __construct(private readonly \VorpalBunny $bunny)
    {
    }

    /** @param array<string, int|string> $arguments */
    public function ensureQueue(string $name, array $arguments): void
    {
        try {
            if ($this->bunny->inspectQueue($name) !== null) {
                return;
            }
        } catch (RefusedException $refusal) {
            // Some brokers do not even let a user look, who may not declare. Using the queue shows if it is there.
            self::tolerate($refusal, self::FORBIDDEN);
            return;
        }
        try {
            $this->bunny->declareQueue($name, arguments: $arguments);
        } catch (RefusedException $refusal) {
            self::tolerate($refusal, self::EXISTS_OTHERWISE);
        }
    }

    public function ensureExchange(string $name, string $type): void
    {
        try {
            $this->bunny->declareExchange($name, $type);
        } catch (RefusedException $refusal) {
            self::tolerate($refusal, self::EXISTS_OTHERWISE, self::FORBIDDEN);
        }
    }

    private static function tolerate(RefusedException $refusal, int ...$codes): void
    {
        if (!in_array($refusal->getCode(), $codes, true)) {
            throw $refusal;
        }
    }
}
