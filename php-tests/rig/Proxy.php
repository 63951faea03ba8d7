<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

/** A loopback TCP proxy that misbehaves on demand. It is ended with this object. */
final class Proxy
{
    /** From the client to the server. */
    public const UP = 'up';
    public const DOWN = 'down';

    /** Takes one direction's bytes and keeps them until release(). */
    public const HOLD = 'hold';
    /** Like HOLD, but stops reading too, so that the sender's window closes. */
    public const STALL = 'stall';
    /** Closes both sides in good order. */
    public const CUT = 'cut';
    /** Closes the client's side with a TCP reset. */
    public const RESET = 'reset';

    public readonly int $port;
    private readonly Peer $peer;

    public function __construct(int $serverPort, ?int $port = null)
    {
        $this->port = $port ?? Sandbox::freePort();
        $this->peer = new Peer(ProxyServer::class, $this->port, $serverPort);
    }

    /** The marker of an AMQP method: its class and method ids. */
    public static function method(int $class, int $method): string
    {
        return pack('nn', $class, $method);
    }

    /** Acts on the open connections. HOLD and STALL also apply to those made before release(). */
    public function now(string $action, string $direction = self::DOWN): void
    {
        $this->peer->call('now', $action, $direction);
    }

    /**
     * Acts on the next connection that carries $marker in one read, just before it would be passed on.
     *
     * @param int $offset How many bytes to let through from the marker's start. They may go beyond it.
     * @param int $times On how many connections.
     */
    public function at(string $direction, string $marker, string $action, int $offset = 0, int $times = 1): void
    {
        $this->peer->call('at', compact('direction', 'marker', 'action', 'offset', 'times'));
    }

    /** How often at() has acted. */
    public function triggered(): int
    {
        return $this->peer->call('triggered');
    }

    public function delay(string $direction, float $seconds): void
    {
        $this->peer->call('delay', $direction, $seconds);
    }

    /** Passes on what was held or stalled, and forgets what at() has yet to do. */
    public function release(): void
    {
        $this->peer->call('release');
    }

    /** Connections accepted so far. */
    public function accepted(): int
    {
        return $this->peer->call('accepted');
    }

    /** @return list<array{string, string}> Direction and first 64 KiB of each turn to speak since the last call. */
    public function turns(): array
    {
        return $this->peer->call('turns');
    }
}
