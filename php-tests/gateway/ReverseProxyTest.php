<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Gateway;

use VorpalBunny;
use VorpalBunny\Tests\Rig\{Peer, Route, Sandbox};

/** @group one-stack */
final class ReverseProxyTest extends GatewayTestCase
{
    public function testBatchesShrinkToItsLimitAndALargerMessageIsRefused(): void
    {
        $proxy = new Peer(SizeLimitingProxy::class, $port = Sandbox::freePort(), self::gateway()->port);
        [$bunny, $queue] = [new VorpalBunny(Route::Gateway->url($port), call_timeout: 10), $this->queue()];
        $tooLarge = fn () => $bunny->publish('', $queue, str_repeat('x', SizeLimitingProxy::LIMIT));

        self::assertThrows(\InvalidArgumentException::class, $tooLarge, 'proxy');
        array_map(fn (int $row) => $bunny->publishDeferred('', $queue, str_pad("$row", 10_000)), range(1, 500));

        self::assertSame(500, $bunny->flush());
        self::assertSame(range(1, 500), array_map(intval(...), self::observer()->bodies($queue)));
    }
}
