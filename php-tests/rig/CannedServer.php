<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

/** The far side of Canned. */
final class CannedServer extends AnsweringServer
{
    /** @var array<int, string> By connection. */
    private array $received = [];

    public function __construct(private readonly string $answer)
    {
    }

    public function received(): string
    {
        return implode($this->received);
    }

    protected function respond(mixed $client): ?string
    {
        $before = $this->received[(int) $client] ?? '';
        $bytes = (string) @fread($client, 8192);
        $this->received[(int) $client] = $before . $bytes;
        return $bytes === '' ? null : ($before === '' ? $this->answer : '');
    }
}
