<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Gateway;

use VorpalBunny\Tests\Rig\{BrokerTestCase, Gateway};

abstract class GatewayTestCase extends BrokerTestCase
{
    /** @param ?Gateway $gateway By default the shared one. */
    protected static function session(?Gateway $gateway = null, mixed ...$login): RpcClient
    {
        return RpcClient::withSession(($gateway ?? self::gateway())->port, ...$login);
    }

    protected static function assertConfirmed(array $reply): void
    {
        self::assertSame(['version' => '1.1', 'id' => 1, 'result' => []], $reply);
    }

    protected static function assertError(int $code, array $reply, string ...$words): void
    {
        self::assertSame(['JSONRPCError', $code], [$reply['error']['name'] ?? $reply, $reply['error']['code'] ?? null]);
        self::assertArrayNotHasKey('result', $reply);
        foreach ($words as $word) {
            self::assertStringContainsStringIgnoringCase($word, $reply['error']['message']);
        }
    }
}
