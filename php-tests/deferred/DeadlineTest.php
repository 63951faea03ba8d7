<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Deferred;

use VorpalBunny;
use VorpalBunny\{FlushException, UnavailableException, UnconfirmedException};
use VorpalBunny\Tests\Rig\{BrokerTestCase, Gateway, Php, Proxy, Route};

/**
 * Deferred messages are given up on when the broker makes no progress, and only then.
 *
 * @group one-stack
 */
final class DeadlineTest extends BrokerTestCase
{
    private ?Gateway $gateway;
    private ?Proxy $toBroker;

    protected function tearDown(): void
    {
        $this->gateway = $this->toBroker = null;
        parent::tearDown();
    }

    /** @dataProvider routes */
    public function testFlushGivesUpAfterItsOwnObjectsDeadline(Route $route): void
    {
        [$proxy, $queue] = [new Proxy(self::port($route)), $this->queue()];
        $patient = new VorpalBunny($url = self::url($route, via: $proxy), call_timeout: 30);
        $bunny = new VorpalBunny($url, call_timeout: 1);
        $patient->publish('', $queue, 'warm');
        $proxy->now(Proxy::HOLD);

        self::assertTakes(0, 0.5, fn () => $bunny->publishDeferred('', $queue, 'x', ['message_id' => 'mine']));
        $patient->publishDeferred('', $queue, 'x');
        $failed = self::assertTakes(0.9, 2, fn () => self::assertThrows(FlushException::class, $bunny->flush(...)));

        [['exception' => $cause]] = $failed->failures;
        self::assertSame([UnconfirmedException::class, 'mine'], [$cause::class, $cause->message_id]);
        $proxy->release();
        self::assertSame(1, $patient->flush());
        self::assertQueueHolds(['warm', 'x', 'x'], $queue);
    }

    public static function hastyCalls(): iterable
    {
        return self::onEachRoute([
            'publish' => [fn (VorpalBunny $hasty) => $hasty->publish('', 'nowhere', 'x', mandatory: false)],
            'topology' => [fn (VorpalBunny $hasty) => $hasty->inspectQueue('any')],
            'flush' => [function (VorpalBunny $hasty): void {
                $hasty->publishDeferred('', 'nowhere', 'x', mandatory: false);
                $hasty->flush();
            }],
        ]);
    }

    /** @dataProvider hastyCalls */
    public function testAHastyObjectsTimeoutDoesNotFailAPatientOne(Route $route, callable $call): void
    {
        [$patient, $timeOut, $proxy, $queue] = $this->hiccup($route, $call);

        $timeOut();
        $proxy->release();

        self::assertTrue($patient->publish('', $queue, 'after'));
        self::assertQueueHolds(['warm', 'after'], $queue);
    }

    /** @dataProvider hastyCalls */
    public function testAHastyObjectsTimeoutLeavesWhatAPatientOneDeferred(Route $route, callable $call): void
    {
        [$patient, $timeOut, $proxy, $queue] = $this->hiccup($route, $call);
        array_map(fn (string $body) => $patient->publishDeferred('', $queue, $body), ['one', 'two']);

        $timeOut();
        $proxy->release();

        self::assertSame(2, $patient->flush());
        self::assertQueueHolds(['warm', 'one', 'two'], $queue);
        self::assertSame(1, $proxy->accepted());
    }

    /** @dataProvider routes */
    public function testAPatientObjectWaitsForABrokerThatAHastyOneGaveUpOn(Route $route): void
    {
        [$proxy, $queue] = [new Proxy(self::port($route)), $this->queue()];
        $script = Php::start(<<<'PHP'
            ($patient = new VorpalBunny($url, call_timeout: 20))->publish('', $queue, 'warm');
            echo 'warm ';
            while (@fsockopen('127.0.0.1', $port)) { usleep(10_000); }
            try { (new VorpalBunny($url, call_timeout: 0.2))->inspectQueue($queue); } catch (Exception) { echo 'gone'; }
            $patient->publish('', $queue, 'back');
            PHP, ['url' => self::url($route, via: $proxy), 'port' => $port = $proxy->port, 'queue' => $queue]);
        $script->waitForOutput('warm');
        $proxy = null;
        $script->waitForOutput('gone');

        $proxy = new Proxy(self::port($route), $port);

        self::assertSame(0, $script->wait(), $script->errors());
        self::assertQueueHolds(['warm', 'back'], $queue);
    }

    /** @dataProvider routes */
    public function testASilentServerCostsAPageOneDeadline(Route $route): void
    {
        $proxy = new Proxy(self::port($route));
        $proxy->now(Proxy::HOLD);
        $bunny = new VorpalBunny(self::url($route, via: $proxy), call_timeout: 1);

        $failed = self::assertTakes(0.9, 1.8, function () use ($bunny): FlushException {
            $bunny->publishDeferred('', 'any', str_repeat('x', 100_000));
            return self::assertThrows(FlushException::class, $bunny->flush(...));
        });

        self::assertInstanceOf(UnavailableException::class, $failed->failures[0]['exception']);
    }

    /** @dataProvider routes */
    public function testFlushOutlastsTheDeadlineWhileThereIsProgress(Route $route): void
    {
        $bunny = $this->deferSlowMessages($route, $queue = $this->queue());

        self::assertSame(25, self::assertTakes(2, 15, $bunny->flush(...)));

        self::assertEquals(range(1, 25), self::observer()->bodies($queue));
    }

    /** @dataProvider routes */
    public function testAPublishThatRunsOutOfTimeBehindThemFailsNoneOfThem(Route $route): void
    {
        $bunny = $this->deferSlowMessages($route, $queue = $this->queue());

        try {
            $bunny->publish('', $this->queue(), 'x');
            self::fail('It cannot have overtaken them');
        } catch (UnavailableException | UnconfirmedException) {
            self::assertSame(25, $bunny->flush());
        }

        self::assertEquals(range(1, 25), self::observer()->bodies($queue));
    }

    public function testASessionDoesNotExpireWhileItsBatchIsUnderWay(): void
    {
        $bunny = $this->deferSlowMessages(Route::Gateway, $queue = $this->queue(), '?session_timeout=1&call_timeout=2');

        self::assertSame(25, $bunny->flush());

        self::assertEquals(range(1, 25), self::observer()->bodies($queue));
    }

    /** @dataProvider routes */
    public function testTheEndOfTheRequestWaitsAsLongAsTheMostPatientObject(Route $route): void
    {
        [$proxy, $queue] = [new Proxy(self::port($route)), $this->queue()];
        $proxy->delay(Proxy::DOWN, 0.15);

        Php::run(<<<'PHP'
            (new VorpalBunny($url, call_timeout: 10))->publishDeferred('', $queue, 'patient');
            (new VorpalBunny($url, call_timeout: 0.1))->publishDeferred('', $queue, 'hasty');
            PHP, ['url' => self::url($route, via: $proxy), 'queue' => $queue]);

        self::assertQueueHolds(['patient', 'hasty'], $queue);
    }

    /** Holds back a warm session's answers. The closure makes $call time out on an object that allows 0.2 s. */
    private function hiccup(Route $route, callable $call): array
    {
        [$proxy, $queue] = [new Proxy(self::port($route)), $this->queue()];
        $patient = new VorpalBunny($url = self::url($route, via: $proxy), call_timeout: 10);
        $patient->publish('', $queue, 'warm');
        $proxy->now(Proxy::HOLD);
        $timeOut = fn () => self::assertTakes(0.15, 1, function () use ($call, $url): void {
            try {
                $call(new VorpalBunny($url, call_timeout: 0.2));
                self::fail('No answer can have come');
            } catch (FlushException | UnavailableException | UnconfirmedException) {
                // Which of them depends on the call, and on how far its message got.
            }
        });
        return [$patient, $timeOut, $proxy, $queue];
    }

    /** A message with BCC travels alone, so these 25 take a tenth of the deadline each. */
    private function deferSlowMessages(Route $route, string $queue, string $query = ''): VorpalBunny
    {
        $this->toBroker = new Proxy(5672);
        $this->gateway = new Gateway("amqp://127.0.0.1:{$this->toBroker->port}");
        $url = $route->url($route === Route::Amqp ? $this->toBroker->port : $this->gateway->port) . $query;
        (new VorpalBunny($url))->inspectQueue($queue);
        $this->toBroker->delay(Proxy::DOWN, 0.1);

        $bunny = new VorpalBunny($url, call_timeout: 1);
        foreach (range(1, 25) as $number) {
            $bunny->publishDeferred('', $queue, "$number", ['headers' => ['BCC' => ['nobody']]]);
        }
        return $bunny;
    }
}
