<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Harness;

enum Payload: string
{
    case Small = '100 B';
    case Usual = '256 B';
    case Medium = '4 KB';
    case Large = '1 MB';
    case Headers = '100 B, 20 headers';

    /** Printable and not compressible, with the quotes and line ends that JSON would have to escape. */
    public function body(): string
    {
        $size = match ($this) {
            self::Small, self::Headers => 100,
            self::Usual => 256,
            self::Medium => 4096,
            self::Large => 1 << 20,
        };
        return substr(chunk_split(base64_encode(random_bytes($size)), 30, "\"\n"), 0, $size);
    }

    /** @return array<string, int|string> */
    public function headers(): array
    {
        $headers = [];
        for ($number = 0; $this === self::Headers && $number < 20; $number++) {
            $headers["header-$number"] = $number % 2 ? $number : "value-$number";
        }
        return $headers;
    }

    /** How many of them a classic queue takes in about a third of a second. */
    public function batch(): int
    {
        return match ($this) {
            self::Small, self::Usual => 20_000,
            self::Medium, self::Headers => 8_000,
            self::Large => 200,
        };
    }
}
