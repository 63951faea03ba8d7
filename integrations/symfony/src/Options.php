<?php

declare(strict_types=1);

namespace VorpalBunny\Symfony;

/** @internal One level of a transport's options. They come from YAML or a DSN, where every value is a string. */
final class Options
{
    /** @param string $path The levels above, for errors. */
    public function __construct(
        #[\SensitiveParameter] private readonly array $values,
        private readonly string $path = '',
        public readonly bool $usesTls = false,
    ) {
    }

    /** @param list<string> $known */
    public function allowOnly(array $known): self
    {
        foreach (array_diff($this->names(), $known) as $name) {
            throw $this->error($name, 'is unknown. There are ' . implode(', ', $known));
        }
        return $this;
    }

    /** @return list<string> */
    public function names(): array
    {
        return array_map(strval(...), array_keys($this->values));
    }

    public function section(string $name): self
    {
        return new self($this->table($name), "$this->path$name.");
    }

    /** YAML's ~ and false, and a DSN's bare name, all count as an empty one. */
    public function table(string $name): array
    {
        if (is_array($this->values[$name] ?? null)) {
            return $this->values[$name];
        }
        return $this->flag($name) === true ? throw $this->error($name, 'must be a list or a map') : [];
    }

    /** @return ?list<string> */
    public function texts(string $name): ?array
    {
        if (!isset($this->values[$name])) {
            return null;
        }
        if (!is_array($this->values[$name])) {
            return [(string) $this->text($name)];
        }
        $list = $this->section($name);
        return array_map(fn (string $index): string => $list->text($index) ?? '', $list->names());
    }

    public function text(string $name): ?string
    {
        if (!isset($this->values[$name])) {
            return null;
        }
        return is_scalar($this->values[$name])
            ? (string) $this->values[$name]
            : throw $this->error($name, 'must be text');
    }

    public function number(string $name): ?float
    {
        $text = trim($this->text($name) ?? '');
        return match (true) {
            $text === '' => null,
            is_numeric($text) && (float) $text >= 0 => (float) $text,
            default => throw $this->error($name, 'must be a number, and not negative'),
        };
    }

    public function integer(string $name): ?int
    {
        $number = $this->number($name);
        return $number === null ? null : (int) $number;
    }

    public function flag(string $name): ?bool
    {
        $text = $this->text($name);
        return $text === null ? null : filter_var($text, FILTER_VALIDATE_BOOL, FILTER_NULL_ON_FAILURE)
            ?? throw $this->error($name, 'has a value that it cannot take');
    }

    public function error(string $name, string $complaint): \InvalidArgumentException
    {
        return new \InvalidArgumentException("the option \"$this->path$name\" $complaint");
    }
}
