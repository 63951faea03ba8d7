<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

/** An HTTP request or response that states its length. */
final class HttpMessage
{
    /** @param array<string, string> $headers By their names in lower case. */
    private function __construct(
        public readonly string $firstLine,
        public readonly array $headers,
        public readonly string $body,
    ) {
    }

    /** Null where the peer has closed the connection. */
    public static function read(mixed $socket): ?self
    {
        if (!$firstLine = @fgets($socket)) {
            return null;
        }
        $headers = [];
        while ($line = trim((string) fgets($socket))) {
            [$name, $value] = explode(':', $line, 2);
            $headers[strtolower($name)] = trim($value);
        }
        $body = stream_get_contents($socket, (int) ($headers['content-length'] ?? 0));
        return new self(trim($firstLine), $headers, $body);
    }

    public function path(): string
    {
        return explode(' ', $this->firstLine)[1];
    }

    public function status(): int
    {
        return (int) explode(' ', $this->firstLine)[1];
    }

    public function json(): array
    {
        return json_decode($this->body, true) ?? throw new \UnexpectedValueException("$this->firstLine\n$this->body");
    }
}
