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

    /** @return array<string, int> By their names, less the prefix that all have. */
    protected static function metrics(RpcClient $client): array
    {
        $metrics = [];
        foreach (preg_grep('/^[^#]/', explode("\n", $client->get('/metrics')->body)) as $line) {
            self::assertSame(1, preg_match('/^vorpal_bunny_gateway_(\S+) (\d+)$/', $line, $sample), $line);
            $metrics[$sample[1]] = (int) $sample[2];
        }
        return $metrics;
    }

    /** Returns what $action returned. Meanwhile the queue's process takes messages into its mailbox, and no further. */
    protected static function whileStuck(string $queue, callable $action): mixed
    {
        $find = "{ok, Queue} = rabbit_amqqueue:lookup(rabbit_misc:r(<<\"/\">>, queue, <<\"$queue\">>)),
            Pid = amqqueue:get_pid(Queue)";
        self::broker()->evaluate("$find, sys:suspend(Pid)");
        try {
            return $action();
        } finally {
            self::broker()->evaluate("$find, sys:resume(Pid)");
        }
    }
}
