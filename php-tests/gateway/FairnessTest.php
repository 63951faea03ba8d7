<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Gateway;

use VorpalBunny;
use VorpalBunny\RefusedException;
use VorpalBunny\Tests\Rig\{Gateway, Php, Proxy, Route, Wait};

/** One caller's trouble is not another's, although they share a connection. */
final class FairnessTest extends GatewayTestCase
{
    public function testAMessageToADeletedExchangeFailsNoneOfTheBatchesAroundIt(): void
    {
        [$toBroker, $queue] = [new Proxy(5672), $this->queue()];
        $gateway = new Gateway("amqp://127.0.0.1:$toBroker->port");
        $bunny = new VorpalBunny($url = $gateway->url(), call_timeout: 20);
        $gone = self::usedAndThenDeleted($bunny);
        $toBroker->delay(Proxy::DOWN, 0.005);
        $variables = compact('url', 'queue');
        $workers = array_map(fn (int $worker) => Php::start(<<<'PHP'
            $bunny = new VorpalBunny($url, call_timeout: 5);
            for ($number = $worker * 10_000; $number < ($worker + 1) * 10_000; $number++) {
                $bunny->publishDeferred('', $queue, "$number");
                $number % 2500 === 2499 && $bunny->flush();
            }
            PHP, ['worker' => $worker] + $variables), range(0, 3));
        self::observer()->waitForCount($queue, 5000);

        self::assertThrows(RefusedException::class, fn () => $bunny->publish($gone, '', 'x'), $gone);

        foreach ($workers as $worker) {
            self::assertSame(0, $worker->wait(), $worker->describe());
        }
        self::assertCount(40_000, array_unique(self::observer()->bodies($queue)));
    }

    /** @dataProvider routes */
    public function testWhatAClosedChannelLeftUnconfirmedIsNotResentOneAtATime(Route $route): void
    {
        [$toBroker, $queue] = [new Proxy(5672), $this->queue()];
        $gateway = new Gateway("amqp://127.0.0.1:$toBroker->port");
        $bunny = new VorpalBunny($route->url($route === Route::Amqp ? $toBroker->port : $gateway->port));
        $gone = self::usedAndThenDeleted($bunny);
        $toBroker->delay(Proxy::DOWN, 0.1);

        $failures = self::assertTakes(0, 10, function () use ($bunny, $gone, $queue) {
            foreach (range(0, 400) as $number) {
                $bunny->publishDeferred($number === 200 ? $gone : '', $queue, "$number");
            }
            return self::assertThrows(VorpalBunny\FlushException::class, $bunny->flush(...))->failures;
        });

        self::assertSame([200], array_column($failures, 'index'));
        self::assertInstanceOf(RefusedException::class, $failures[0]['exception']);
        $arrived = array_values(array_unique(self::observer()->bodies($queue)));
        self::assertEquals([...range(0, 199), ...range(201, 400)], $arrived);
    }

    public static function stuckQueues(): array
    {
        return [
            'classic, one worker with batches' => ['classic', 1, 2500],
            'quorum, four workers with batches' => ['quorum', 4, 2500],
            'quorum, workers with a few messages each' => ['quorum', 12, 50],
        ];
    }

    /** @dataProvider stuckQueues */
    public function testAStuckQueueHoldsUpNoOtherDestination(string $type, int $workers, int $batch): void
    {
        [$gateway, $stuck, $healthy] = [new Gateway(), $this->queue(['x-queue-type' => $type]), $this->queue()];
        self::observer()->declareExchange($exchange = self::name('exchange'), 'topic');
        self::observer()->bind($stuck, $exchange, 'stuck.*');
        self::observer()->bind($healthy, $exchange, 'healthy.*');
        $bunny = new VorpalBunny($gateway->url(), call_timeout: 2);
        $bunny->publish($exchange, 'stuck.first', 'x');
        $flooding = array_map(fn () => self::session($gateway), range(1, $workers));

        self::whileStuck($stuck, function () use ($flooding, $bunny, $exchange, $batch) {
            foreach ($flooding as $worker => $client) {
                $keys = array_map(fn (int $number) => "stuck.$worker-$number", range(1, $batch));
                $client->send(RpcClient::batchRequest($exchange, $keys));
            }

            array_map(fn (int $number) => $bunny->publish($exchange, "healthy.$number", "$number"), range(1, 300));
            array_map(fn (int $number) => $bunny->publishDeferred($exchange, 'healthy.', "$number"), range(301, 1300));
            $bunny->flush();
        });

        self::assertEquals(range(1, 1300), self::observer()->bodies($healthy));
        foreach ($flooding as $client) {
            self::assertSame(['count' => $batch, 'failures' => []], $client->response()->json()['result']);
        }
        self::assertSame(1 + $workers * $batch, self::observer()->count($stuck), 'The stuck messages arrive once');
    }

    public function testACallAboutAStuckQueueHoldsUpNoOtherCall(): void
    {
        [$gateway, $stuck, $healthy] = [new Gateway(), $this->queue(), $this->queue()];
        $waiting = array_map(fn () => self::session($gateway), range(1, 40));

        self::whileStuck($stuck, function () use ($waiting, $gateway, $stuck, $healthy) {
            foreach ($waiting as $client) {
                $client->send(RpcClient::request('call', ['queue.purge', [0, $stuck, false]]));
            }
            self::assertSame(0, (new VorpalBunny($gateway->url(), call_timeout: 2))->purgeQueue($healthy));
        });

        foreach ($waiting as $client) {
            self::assertSame('queue.purge_ok', $client->response()->json()['result']['method']);
        }
    }

    public function testAPatientCallerOutlastsAHiccupThatFailsAnImpatientOne(): void
    {
        [$toBroker, $queue] = [new Proxy(5672), $this->queue()];
        $gateway = new Gateway("amqp://127.0.0.1:$toBroker->port");
        [$hasty, $patient] = [self::session($gateway), self::session($gateway)];
        $hasty->publish($queue, 'before');
        $inAHurry = fn () => $hasty->post(RpcClient::publishRequest('', 'x'), headers: ['x-json-rpc-timeout' => 400]);

        // The first timeout makes the gateway dial anew, and the second passes while it does.
        $toBroker->now(Proxy::HOLD);
        self::assertError(504, $inAHurry()->json());
        $patient->send(RpcClient::publishRequest($queue, 'patient'), headers: ['x-json-rpc-timeout' => 14_000]);
        self::assertError(503, $inAHurry()->json());
        Wait::until(fn () => str_contains($gateway->process->errors(), 'not connected'), 'a dial to time out');
        self::assertError(503, self::assertTakes(0, 0.35, $inAHurry)->json());
        $toBroker->release();

        self::assertConfirmed($patient->response()->json());
        self::assertQueueHolds(['before', 'patient'], $queue);
    }

    /** Returns the exchange's name. */
    private static function usedAndThenDeleted(VorpalBunny $bunny): string
    {
        self::observer()->declareExchange($exchange = self::name('exchange'));
        array_map(fn (string $used) => $bunny->publish($used, '', 'x', mandatory: false), ['', $exchange]);
        self::observer()->onChannel(fn ($channel) => $channel->exchange_delete($exchange));
        return $exchange;
    }
}
