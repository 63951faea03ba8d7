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
    case SelfSigned = 6;
    case Version1 = 7;
    case CommonNameOnly = 8;
    case P521 = 9;

    public function certificate(): string
    {
        return match ($this) {
            self::Mutual, self::Tls12 => 'good',
            self::SelfSigned => 'self-signed',
            self::Version1 => 'version-1',
            self::CommonNameOnly => 'localhost',
            default => strtolower($this->name),
        };
    }

    /** The good one is on the scheme's default port. */
    public function port(string $scheme): int
    {
        return ['amqps' => 5671, 'https' => 443][$scheme] - $this->value;
    }
}
