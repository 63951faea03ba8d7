<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

/** One exchange that was recorded from RabbitMQ 3.6.15's JSON-RPC plugin. */
final class Recording
{
    /** @param ?list<array{body_hex: string, properties: array}> $arrived What the queue `test` then held. */
    private function __construct(
        public readonly string $case,
        public readonly string $path,
        public readonly string $request,
        public readonly int $status,
        public readonly string $reply,
        public readonly ?array $arrived = null,
    ) {
    }

    public static function of(string $case): self
    {
        static $cases;
        $file = dirname(__DIR__, 2) . '/crates/proto/tests/fixtures/plugin.json';
        $cases ??= array_column(array_reverse(json_decode(file_get_contents($file), true)), null, 'case');
        return new self(...$cases[$case]);
    }

    public function parameters(): array
    {
        return json_decode($this->request, true)['params'];
    }

    public function decodedReply(): array
    {
        return json_decode($this->reply, true);
    }
}
