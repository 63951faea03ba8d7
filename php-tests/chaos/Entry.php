<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

/** One line of the ledger. */
final class Entry
{
    /**
     * @param string $message Its name, which starts with that of its route.
     * @param string $call The method that gave the outcome, and $seconds how long it took.
     * @param string $messageId As an UnconfirmedException named it.
     */
    public function __construct(
        public readonly string $message,
        public readonly Outcome $outcome,
        public readonly string $call = '',
        public readonly float $seconds = 0.0,
        public readonly string $messageId = '',
        public readonly string $reason = '',
    ) {
    }

    public static function parse(string $line): self
    {
        [$message, $outcome, $call, $seconds, $messageId, $reason] = explode("\t", rtrim($line, "\n"));
        return new self($message, Outcome::from($outcome), $call, (float) $seconds, $messageId, $reason);
    }

    public function __toString(): string
    {
        $reason = strtr($this->reason, "\t\n", '  ');
        $seconds = sprintf('%.4f', $this->seconds);
        return "$this->message\t{$this->outcome->value}\t$this->call\t$seconds\t$this->messageId\t$reason";
    }
}
