<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

/** The two ways to a current broker. */
enum Route
{
    case Amqp;
    case Gateway;

    /** @param int $port Of a server that speaks this route's protocol. */
    public function url(int $port, string $user = 'guest', string $password = 'guest'): string
    {
        $scheme = $this === self::Amqp ? 'amqp' : 'http';
        return "$scheme://$user:$password@127.0.0.1:$port";
    }

    /** As VorpalBunny::sessions() names it. */
    public function transport(): string
    {
        return $this === self::Amqp ? 'amqp' : 'jsonrpc';
    }

    /** Bytes that mark the answer to a publish, for a Proxy to act on. */
    public function confirm(): string
    {
        return $this === self::Amqp ? Proxy::method(60, 80) : 'HTTP/1.1 200';
    }
}
