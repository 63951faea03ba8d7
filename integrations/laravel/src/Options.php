<?php

declare(strict_types=1);

namespace VorpalBunny\Laravel;

/**
 * One array of a connection's configuration. Values may be strings, as they are when they come from `.env`.
 *
 * @psalm-type Value = scalar|array<array-key, mixed>|object|null
 */
final class Options
{
    /** @var array<array-key, Value> Those that nothing has read yet. */
    private array $unread;

    /** @param array<array-key, mixed> $values */
    public function __construct(#[\SensitiveParameter] array $values, private readonly string $path = '')
    {
        /** @var array<array-key, Value> $given */
        $given = array_filter($values, static fn (mixed $value): bool => $value !== null && $value !== '');
        $this->unread = $given;
    }

    public function text(string $key, string $default = ''): string
    {
        $value = $this->take($key) ?? false;
        return match (true) {
            $value === false => $default,
            is_string($value), is_int($value) => (string) $value,
            $value instanceof \BackedEnum => (string) $value->value,
            default => throw $this->error($key, 'must be a string'),
        };
    }

    /** A name from a fixed list, in lower case. */
    public function word(string $key, string $default): string
    {
        return strtolower(trim($this->text($key, $default)));
    }

    public function flag(string $key, bool $default = false): bool
    {
        return filter_var($this->take($key) ?? $default, FILTER_VALIDATE_BOOL, FILTER_NULL_ON_FAILURE)
            ?? throw $this->error($key, 'must be true or false');
    }

    /** Zero stands for the default. */
    public function number(string $key, float $default = 0.0): float
    {
        $value = $this->take($key) ?: 0;
        return is_numeric($value) && (float) $value >= 0
            ? ((float) $value ?: $default)
            : throw $this->error($key, 'must be a number, and not negative');
    }

    /** @return array<array-key, mixed> */
    public function array(string $key): array
    {
        $value = $this->take($key) ?: [];
        return is_array($value) ? $value : throw $this->error($key, 'must be an array');
    }

    public function section(string $key): self
    {
        return new self($this->array($key), "$this->path$key.");
    }

    /** @return list<self> */
    public function sections(string $key): array
    {
        $list = $this->section($key);
        return array_map(static fn (int|string $index) => $list->section((string) $index), array_keys($list->unread));
    }

    public function ignore(string ...$keys): void
    {
        array_map($this->take(...), $keys);
    }

    public function refuseUnread(): void
    {
        if ($this->unread !== []) {
            throw $this->error((string) array_key_first($this->unread), 'is not one that this driver has');
        }
    }

    public function error(string $key, string $problem): \InvalidArgumentException
    {
        return new \InvalidArgumentException("The vorpal queue connection's option '$this->path$key' $problem.");
    }

    /** @return Value */
    private function take(string $key): mixed
    {
        $value = $this->unread[$key] ?? null;
        unset($this->unread[$key]);
        return $value;
    }
}
