<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Gateway;

use VorpalBunny;
use VorpalBunny\Tests\Rig\{Gateway, Memory, Php, Process, Wait};

/**
 * --max-bytes-in-flight: who gets it, and that it bounds the memory.
 *
 * @group one-stack
 */
final class ByteBudgetTest extends GatewayTestCase
{
    public function testOneLoginsBacklogLeavesRoomForTheOthersAndForItsOwnSmallerMessages(): void
    {
        $gateway = new Gateway(flags: ['--max-bytes-in-flight', (string) (32 << 20)]);
        [$stuck, $healthy, $user] = [$this->queue(), $this->queue(), self::user()];
        $other = new VorpalBunny($gateway->url($user, self::PASSWORD));

        self::whileStuck($stuck, function () use ($gateway, $stuck, $healthy, $other) {
            $request = RpcClient::publishRequest($stuck, str_repeat('x', 1 << 20));
            for ($backlog = []; count($backlog) < 40; $backlog[] = $client) {
                ($client = self::session($gateway))->send($request);
            }
            self::assertError(503, $client->response()->json(), '--max-bytes-in-flight');

            $other->publish('', $healthy, str_repeat('x', 4 << 20));
            (new VorpalBunny($gateway->url()))->publish('', $healthy, str_repeat('x', 500_000));
        });

        self::assertSame([4 << 20, 500_000], array_map(strlen(...), self::observer()->bodies($healthy)));
    }

    public function testMemoryStaysUnderTheLimitAndIsGivenBack(): void
    {
        $gateway = new Gateway(flags: ['--max-bytes-in-flight', (string) ($limit = 64 << 20)]);
        $idle = Memory::of($pid = $gateway->process->pid);

        $workers = array_map(fn () => Php::start(<<<'PHP'
            $bunny = new VorpalBunny($url, call_timeout: 60);
            foreach (range(1, 3) as $round) {
                $body = str_repeat('x', random_int(30_000, 40_000));
                array_map(fn () => $bunny->publishDeferred('', '', $body, mandatory: false), range(1, 100));
                $bunny->flush();
            }
            PHP, ['url' => $gateway->url()]), range(1, 60));

        self::assertSame([0], array_unique(array_map(fn (Process $worker) => $worker->wait(90), $workers)));
        self::assertLessThan($limit + (24 << 20), Memory::of($pid, 'VmHWM'));
        Wait::until(fn () => Memory::of($pid) < $idle + (28 << 20), 'the memory to be given back', 5);
    }
}
