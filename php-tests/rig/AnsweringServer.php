<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

/** A PeerServer that speaks only when it is spoken to. */
abstract class AnsweringServer extends PeerServer
{
    /** @var array<int, resource> */
    private array $clients = [];

    /** Reads what the client has sent and returns the answer, or null where the client has gone. */
    abstract protected function respond(mixed $client): ?string;

    protected function interests(): array
    {
        return [array_values($this->clients), [], null];
    }

    protected function advance(array $readable): void
    {
        foreach (array_intersect($this->clients, $readable) as $id => $client) {
            $answer = $this->respond($client);
            if ($answer === null || @fwrite($client, $answer) === false) {
                unset($this->clients[$id]);
            }
        }
    }

    protected function accept(mixed $client): void
    {
        $this->clients[] = $client;
    }
}
