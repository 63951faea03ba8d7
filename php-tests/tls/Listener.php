<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Tls;

/** A TLS port of the broker or of the terminator: which certificate it shows, and what it asks for. */
enum Listener: int
{
    case Good = 0;
    case Chained = 1;
    case Expired = 2;
    case Misnamed = 3;
    case Mutual = 4;
    case Tls12 = 5;

    public function certificate(): string
    {
        return $this === self::Mutual || $this === self::Tls12 ? 'good' : strtolower($this->name);
    }

    /** The good one is on the scheme's default port. */
    public function port(string $scheme): int
    {
        return ['amqps' => 5671, 'https' => 443][$scheme] - $this->value;
    }
}
