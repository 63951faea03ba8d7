<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

/**
 * Stands in for RabbitMQ's JSON-RPC plugin, which no current broker can load. It has the exchange
 * `events` and the queue `test`, which gets what is published with that routing key.
 */
final class Plugin
{
    public readonly int $port;
    private readonly Peer $peer;

    public function __construct(?int $port = null)
    {
        $this->port = $port ?? Sandbox::freePort();
        $this->peer = new Peer(PluginServer::class, $this->port);
    }

    public function url(): string
    {
        return "http://127.0.0.1:$this->port";
    }

    /** @return list<string> The bodies in the queue `test`. */
    public function arrived(): array
    {
        return $this->peer->call('arrived');
    }

    /** @return list<array{method: string, parameters: array, timeout: int}> The method is AMQP's, where there is one. */
    public function requests(): array
    {
        return $this->peer->call('requests');
    }

    /** @return list<string> */
    public function methods(): array
    {
        return array_column($this->requests(), 'method');
    }

    public function lastParameters(string $method): array
    {
        return array_column($this->requests(), 'parameters', 'method')[$method];
    }

    public function expireSessions(): void
    {
        $this->peer->call('expireSessions');
    }

    /** From now on the method takes effect, but these bytes are sent in place of its reply. */
    public function answer(string $method, string $bytes): void
    {
        $this->peer->call('answer', $method, $bytes);
    }
}
