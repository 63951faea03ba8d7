<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Gateway;

use VorpalBunny\Tests\Rig\{AnsweringServer, Canned, HttpMessage};

/** A reverse proxy with nginx's default limit on a request's body. */
final class SizeLimitingProxy extends AnsweringServer
{
    public const LIMIT = 1 << 20;

    public function __construct(private readonly int $gatewayPort)
    {
    }

    protected function respond(mixed $client): ?string
    {
        if (!$request = HttpMessage::read($client)) {
            return null;
        }
        if (strlen($request->body) > self::LIMIT) {
            return Canned::http('<html></html>', '413 Request Entity Too Large');
        }
        return Canned::http((new RpcClient($this->gatewayPort))->post($request->body, $request->path())->body);
    }
}
