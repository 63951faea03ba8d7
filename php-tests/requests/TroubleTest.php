<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Requests;

use VorpalBunny;
use VorpalBunny\{NoReplyException, UnavailableException, UnconfirmedException};
use VorpalBunny\Tests\Rig\{BrokerTestCase, Gateway, Php, Proxy, Route};

/** request() when the broker or the way to it fails. */
final class TroubleTest extends BrokerTestCase
{
    private ?Proxy $toBroker = null;
    private ?Gateway $ownGateway = null;

    protected function tearDown(): void
    {
        $this->toBroker = $this->ownGateway = null;
        parent::tearDown();
    }

    /** @dataProvider routes */
    public function testAConnectionThatIsLostBeforeTheConfirmCostsNothing(Route $route): void
    {
        [$bunny, $queue] = [new VorpalBunny($this->throughProxy($route)), $this->queue()];
        $responder = Responder::start($queue);
        $this->toBroker->at(Proxy::UP, 'marked', Proxy::RESET);

        self::assertSame('MARKED', $bunny->request('', $queue, 'marked', timeout: 10)->body);

        self::assertSame(1, $this->toBroker->triggered());
    }

    /** @dataProvider routes */
    public function testOneThatIsLostAfterTheConfirmIsReportedAtOnceAndNotSentAgain(Route $route): void
    {
        [$bunny, $queue] = [new VorpalBunny($this->throughProxy($route)), $this->queue()];
        $responder = Responder::start($queue, 'echo "got $request->body\n"; usleep(300_000); $reply($request->body);');
        $this->toBroker->at(Proxy::DOWN, 'marked', Proxy::CUT);

        $request = fn () => $bunny->request('', $queue, 'marked', timeout: 30);
        self::assertTakes(0.3, 10, fn () => self::assertThrows(NoReplyException::class, $request, 'connection'));

        self::assertSame('after', $bunny->request('', $queue, 'after', timeout: 10)->body);
        self::assertSame("ready\ngot marked\ngot after\n", $responder->output());
    }

    /** @dataProvider routes */
    public function testASilentBrokerLeavesItUnconfirmedAtTheTimeout(Route $route): void
    {
        [$bunny, $queue] = [new VorpalBunny($this->throughProxy($route), call_timeout: 20), $this->queue()];
        $bunny->ping();
        $this->toBroker->at(Proxy::UP, 'marked', Proxy::HOLD);

        $request = fn () => $bunny->request('', $queue, 'marked', ['message_id' => 'id-1'], timeout: 0.5);
        $thrown = self::assertTakes(0.5, 2, fn () => self::assertThrows(UnconfirmedException::class, $request));

        self::assertSame('id-1', $thrown->message_id);
        $responder = Responder::start($queue);
        self::assertSame('AFTER', $bunny->request('', $queue, 'after', timeout: 10)->body);
    }

    /** @dataProvider routes */
    public function testConnectingEndsWithTheTimeoutToo(Route $route): void
    {
        $bunny = new VorpalBunny($this->throughProxy($route), call_timeout: 20);
        $this->toBroker->now(Proxy::HOLD);

        $request = fn () => $bunny->request('', 'any', 'x', timeout: 0.5);
        self::assertTakes(0.3, 2, fn () => self::assertThrows(UnavailableException::class, $request));
    }

    /** @dataProvider routes */
    public function testOneThatWaitedToBeSentStillExpiresWithItsTimeout(Route $route): void
    {
        [$bunny, $queue] = [new VorpalBunny($this->throughProxy($route), call_timeout: 20), $this->queue()];
        $responder = Responder::start($queue, '$reply($request->get("expiration"));');
        $this->toBroker->delay(Proxy::DOWN, 0.2);

        self::assertLessThan(9_500, (int) $bunny->request('', $queue, 'x', timeout: 10)->body);
    }

    public function testASlowResponderHoldsUpNoOtherWorkerOfTheGateway(): void
    {
        [$url, $slow, $quick] = [$this->throughProxy(Route::Gateway), $this->queue(), $this->queue()];
        $code = '(new VorpalBunny($url))->request("", $slow, "x", timeout: 30);';
        $waiting = array_map(fn () => Php::start($code, ['url' => $url, 'slow' => $slow]), range(1, 12));
        self::observer()->waitForCount($slow, 12);
        $responder = Responder::start($quick);

        self::assertSame('QUICK', (new VorpalBunny($url))->request('', $quick, 'quick')->body);

        $responder = Responder::start($slow);
        self::assertSame([0], array_unique(array_map(fn ($worker) => $worker->wait(), $waiting)));
        self::assertSame(1, $this->toBroker->accepted());
    }

    /** A URL whose way to the broker leads through $this->toBroker. */
    private function throughProxy(Route $route): string
    {
        $this->toBroker = new Proxy(5672);
        $this->ownGateway = new Gateway("amqp://127.0.0.1:{$this->toBroker->port}");
        return $route->url($route === Route::Amqp ? $this->toBroker->port : $this->ownGateway->port);
    }
}
