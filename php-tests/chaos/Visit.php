<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

use Random\Randomizer;

/** What one web request publishes. */
abstract class Visit
{
    /** Seconds: the default call_timeout. */
    public const DEADLINE = 3.0;

    public function __construct(
        private readonly string $name,
        protected readonly string $queue,
        protected readonly Ledger $ledger,
        protected readonly Randomizer $random,
    ) {
    }

    abstract public function run(string $address): void;

    /** A body follows from its message's name, so that damage shows. One in 200 takes several frames. */
    public static function body(string $message): string
    {
        $number = crc32($message);
        return "$message " . str_repeat(md5($message, true), $number % 200 ? $number % 32 : 10_000);
    }

    /**
     * One message in a hundred is unroutable, and one goes to a missing exchange, which closes the channel.
     *
     * @return ?array{string, string} Their exchange and routing key.
     */
    public static function wrongAddress(string $message): ?array
    {
        return [1 => ['', 'no-such-queue'], 2 => ['no-such-exchange', '']][crc32($message) % 100] ?? null;
    }

    /** @return list<string> The names of some new messages. */
    protected function messages(int $atLeast, int $atMost): array
    {
        return array_map(fn (int $number) => "$this->name.$number", range(1, $this->random->getInt($atLeast, $atMost)));
    }
}
