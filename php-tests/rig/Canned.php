<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

/** A server that gives one fixed answer on each connection, and then listens in silence. */
final class Canned
{
    public readonly int $port;
    private readonly Peer $peer;

    public function __construct(string $answer = '', ?int $port = null)
    {
        $this->port = $port ?? Sandbox::freePort();
        $this->peer = new Peer(CannedServer::class, $this->port, $answer);
    }

    public static function http(string $body, string $status = '200 OK'): string
    {
        $length = strlen($body);
        return "HTTP/1.1 $status\r\nContent-Type: application/json\r\nContent-Length: $length\r\n\r\n$body";
    }

    public function received(): string
    {
        return $this->peer->call('received');
    }
}
