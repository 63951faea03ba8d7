<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Gateway;

use VorpalBunny;
use VorpalBunny\Tests\Rig\{Gateway, Php, Proxy, Wait};

/**
 * SIGTERM loses nothing, doubles nothing, and holds no one up.
 *
 * @group one-stack
 */
final class ShutdownTest extends GatewayTestCase
{
    public function testItFinishesWhatIsInFlight(): void
    {
        [$toBroker, $queue] = [new Proxy(5672), $this->queue()];
        $gateway = new Gateway("amqp://127.0.0.1:$toBroker->port");
        [$client, $idle] = [self::session($gateway), self::session($gateway)];
        $toBroker->at(Proxy::UP, 'in flight', Proxy::HOLD);
        $client->send(RpcClient::publishRequest($queue, 'in flight'));
        Wait::until($toBroker->triggered(...), 'the message');

        self::terminate($gateway);
        $toBroker->release();

        self::assertConfirmed($client->response()->json());
        self::assertSame(0, $gateway->process->wait(3));
        self::assertQueueHolds(['in flight'], $queue);
    }

    public function testOthersAreServedWhileASlowRequestEnds(): void
    {
        [$gateway, $queue] = [new Gateway(), $this->queue()];
        $slow = self::session($gateway);
        $request = RpcClient::publishRequest($queue, 'slow');
        $slow->write($slow->head(strlen($request)));
        self::session($gateway);

        self::terminate($gateway);
        sleep(1);
        (new VorpalBunny($gateway->url()))->publish('', $queue, 'meanwhile');
        $slow->write($request);

        self::assertConfirmed($slow->response()->json());
        self::assertSame(0, $gateway->process->wait(3));
        self::assertQueueHolds(['meanwhile', 'slow'], $queue);
    }

    public function testBatchesThatOutlastTheirRequestsArriveOnce(): void
    {
        [$toBroker, $queue] = [new Proxy(5672), $this->queue()];
        $gateway = new Gateway("amqp://127.0.0.1:$toBroker->port", holdSocket: true);
        $toBroker->delay(Proxy::DOWN, 0.1);
        $script = Php::start(<<<'PHP'
            $bunny = new VorpalBunny($url, call_timeout: 1.5);
            foreach (array_chunk(range(1, 40), 20) as $batch) {
                foreach ($batch as $number) {
                    // With BCC each travels alone.
                    $bunny->publishDeferred('', $queue, "$number", ['headers' => ['BCC' => ['nobody']]]);
                }
                $bunny->flush();
            }
            PHP, ['url' => $gateway->url(), 'queue' => $queue]);
        Wait::until(fn () => self::observer()->count($queue) > 0, 'the first batch to begin');

        $gateway->restart();

        self::assertSame(0, $script->wait(), $script->describe());
        self::assertEquals(range(1, 40), self::observer()->bodies($queue));
    }

    public function testARequestThatOutlastsTheWaitForALullIsToldOfNoReplyAndIsNotSentAgain(): void
    {
        [$gateway, $queue] = [new Gateway(holdSocket: true), $this->queue()];
        $script = Php::start('(new VorpalBunny($url))->request("", $queue, "unanswered", timeout: 60);', [
            'url' => $gateway->url(),
            'queue' => $queue,
        ]);
        self::observer()->waitForCount($queue, 1);

        self::assertTakes(20, 25, $gateway->restart(...));

        $script->wait();
        self::assertMatchesRegularExpression('/NoReplyException.*the gateway is stopping/', $script->errors());
        self::assertQueueHolds(['unanswered'], $queue);
    }

    private static function terminate(Gateway $gateway): void
    {
        $gateway->process->signal(SIGTERM);
        Wait::until(fn () => str_contains($gateway->process->errors(), 'stopping'), 'the signal to be noticed');
    }
}
