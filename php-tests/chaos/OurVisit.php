<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

use VorpalBunny\FlushException;

/** A few publish() calls, or now and then a deferred batch. */
class OurVisit extends Visit
{
    protected \VorpalBunny $bunny;

    public function run(string $address): void
    {
        $this->bunny = new \VorpalBunny($address, call_timeout: self::DEADLINE);
        $this->publishSome();
    }

    protected function publishSome(): void
    {
        if ($this->random->getInt(1, 5) === 1) {
            $this->defer($this->messages(5, 25));
        } else {
            array_map($this->publish(...), $this->messages(1, 4));
        }
    }

    private function publish(string $message): void
    {
        $this->ledger->write(self::entry($message, 'publish', ...$this->send('publish', $message)));
    }

    /** @param list<string> $messages */
    protected function defer(array $messages): void
    {
        $taken = [];
        foreach ($messages as $message) {
            [$seconds, $thrown] = $this->send('publishDeferred', $message);
            if ($thrown) {
                $this->ledger->write(self::entry($message, 'publishDeferred', $seconds, $thrown));
            } else {
                $this->ledger->write(new Entry($taken[] = $message, Outcome::NoAnswer, 'publishDeferred', $seconds));
            }
        }
        [$seconds, $thrown] = self::time($this->bunny->flush(...));
        $failures = $thrown instanceof FlushException
            ? array_column($thrown->failures, 'exception', 'index')
            : array_fill(0, count($taken), $thrown);
        foreach ($taken as $index => $message) {
            $this->ledger->write(self::entry($message, 'flush', $seconds, $failures[$index] ?? null));
        }
    }

    /** @return array{float, ?\Throwable} */
    protected function send(string $call, string $message): array
    {
        [$exchange, $routingKey] = self::wrongAddress($message) ?? ['', $this->queue];
        $body = self::body($message);
        $this->ledger->write(new Entry($message, Outcome::NoAnswer));
        return self::time(fn () => $this->perform($call, $exchange, $routingKey, $body));
    }

    protected function perform(string $call, string $exchange, string $routingKey, string $body): void
    {
        $this->bunny->$call($exchange, $routingKey, $body, $this->properties());
    }

    protected function properties(): array
    {
        return [];
    }

    /** @return array{float, ?\Throwable} */
    private static function time(callable $call): array
    {
        $start = hrtime(true);
        try {
            $call();
        } catch (\Throwable $thrown) {
            // Returned below.
        }
        return [(hrtime(true) - $start) / 1e9, $thrown ?? null];
    }

    protected static function entry(string $message, string $call, float $seconds, ?\Throwable $thrown): Entry
    {
        $reason = $thrown ? $thrown::class . ': ' . $thrown->getMessage() : '';
        return new Entry($message, Outcome::of($thrown), $call, $seconds, $thrown->message_id ?? '', $reason);
    }
}
