<?php

declare(strict_types=1);

namespace VorpalBunny\Symfony;

use Symfony\Component\Console\Input\InputInterface;

/** @internal The flags of messenger:consume. Symfony's worker does not tell its transports about them. */
final class WorkerLimits
{
    /** Code other than messenger:consume cannot tell us that it wants to stop, so it gets an exception after this long. */
    private const OUTAGE_SECONDS = 15;

    public function __construct(
        public readonly float $sleep = 1.0,
        public readonly float $messages = INF,
        public readonly float $endsAt = INF,
        public readonly bool $isCommand = false,
    ) {
    }

    public static function ofCommand(InputInterface $input): self
    {
        $given = array_map(floatval(...), array_filter($input->getOptions(), is_numeric(...)));
        $endsAt = microtime(true) + ($given['time-limit'] ?? INF);
        return new self($given['sleep'] ?? 1.0, $given['limit'] ?? INF, $endsAt, isCommand: true);
    }

    public function mayWaitForBroker(float $since): bool
    {
        return microtime(true) < ($this->isCommand ? $this->endsAt : $since + self::OUTAGE_SECONDS);
    }
}
