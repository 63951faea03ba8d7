<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Publishing;

use VorpalBunny;
use VorpalBunny\{UnavailableException, UnconfirmedException};
use VorpalBunny\Tests\Rig\{BrokerTestCase, Gateway, Php, Plugin, Proxy, Route, Wait};

final class SessionTest extends BrokerTestCase
{
    /** @dataProvider routes */
    public function testObjectsShareASessionAndItIsListed(Route $route): void
    {
        [$before, $after] = Php::evaluate(<<<'PHP'
            $first = new VorpalBunny($url);
            $before = VorpalBunny::sessions();
            $first->publish('', $queue, 'x');
            (new VorpalBunny($url, call_timeout: 9))->publish('', $queue, 'x');
            try { $first->publish('', 'unbound', 'x'); } catch (VorpalBunny\UnroutableException) {}
            return [$before, VorpalBunny::sessions()];
            PHP, ['url' => self::url($route), 'queue' => $this->queue()]);

        self::assertSame([], $before);
        self::assertStringContainsString('127.0.0.1:' . self::port($route), $url = $after[0]['url']);
        $counts = ['connected' => true, 'opened' => 1, 'published' => 2, 'failed' => 1];
        self::assertSame([['url' => $url, 'transport' => $route->transport()] + $counts], $after);
    }

    public static function outages(): iterable
    {
        return self::onEachRoute(['gone' => [Proxy::RESET], 'frozen' => [Proxy::HOLD]]);
    }

    /** @dataProvider outages */
    public function testASessionWhoseBrokerIsDownIsNotListedAsConnected(Route $route, string $outage): void
    {
        $toBroker = new Proxy(self::broker()->port);
        $gateway = new Gateway("amqp://127.0.0.1:$toBroker->port");
        $url = $route->url($route === Route::Amqp ? $toBroker->port : $gateway->port);
        $script = Php::start(<<<'PHP'
            pcntl_sigprocmask(SIG_BLOCK, [SIGUSR1]);
            (new VorpalBunny($url))->publish('', $queue, 'x');
            echo json_encode(VorpalBunny::sessions()[0]['connected']), ' ';
            pcntl_sigwaitinfo([SIGUSR1]);
            echo json_encode(VorpalBunny::sessions()[0]['connected']);
            (new ReflectionExtension('vorpal_bunny'))->info();
            PHP, ['url' => $url, 'queue' => $this->queue()]);
        $script->waitForOutput('true ');

        $outage === Proxy::HOLD ? $toBroker->now(Proxy::HOLD) : $toBroker = null;
        $script->signal(SIGUSR1);

        self::assertSame(0, self::assertTakes(0, 3, $script->wait(...)), $script->errors());
        self::assertStringMatchesFormat('true false%A, not connected, %A', $script->output());
    }

    public function testASessionWhosePluginIsGoneIsNotListedAsConnected(): void
    {
        $bunny = new VorpalBunny(($plugin = new Plugin())->url());
        $bunny->publish('', 'test', 'x');
        $url = "http://guest@127.0.0.1:$plugin->port/rpc?vhost=%2F";
        $isConnected = fn () => array_column(VorpalBunny::sessions(), 'connected', 'url')[$url];
        self::assertTrue($isConnected());

        $plugin = null;

        self::assertFalse($isConnected());
    }

    /** @dataProvider routes */
    public function testUsersAndVhostsHaveSessionsOfTheirOwn(Route $route): void
    {
        [$alice, $bob, $queue] = [self::user(), self::user(), $this->queue()];
        self::broker()->admin()->addVhost($vhost = self::name('vhost'), $alice);

        (new VorpalBunny(self::url($route, $alice)))->publish('', $queue, 'Alice', ['user_id' => $alice]);
        (new VorpalBunny(self::url($route, $bob)))->publish('', $queue, 'Bob', ['user_id' => $bob]);

        self::assertNull((new VorpalBunny(self::url($route, $alice), vhost: $vhost))->inspectQueue($queue));
        self::assertQueueHolds(['Alice', 'Bob'], $queue);
    }

    public function testTheLeastRecentlyUsedOf64SessionsIsClosed(): void
    {
        [$gateway, $queue] = [new Gateway(host: '0.0.0.0'), $this->queue()];

        $urls = Php::evaluate(<<<'PHP'
            foreach ([...range(1, 64), 1, 65] as $host) {
                (new VorpalBunny("127.0.0.$host", $port))->publish('', $queue, 'x');
            }
            return array_column(VorpalBunny::sessions(), 'url');
            PHP, ['port' => $gateway->port, 'queue' => $queue]);

        $hosts = array_map(fn (string $url) => parse_url($url, PHP_URL_HOST), $urls);
        self::assertEqualsCanonicalizing(array_map(fn (int $host) => "127.0.0.$host", [1, ...range(3, 65)]), $hosts);
    }

    /** @dataProvider routes */
    public function testAWarmPublishIsOneRoundTrip(Route $route): void
    {
        [$bunny, $proxy, $queue] = $this->warmSession($route);
        $proxy->turns();

        $bunny->publish('', $queue, 'x');

        self::assertSame([Proxy::UP, Proxy::DOWN], array_column($proxy->turns(), 0));
        self::assertSame(1, $proxy->accepted());
    }

    /** @dataProvider routes */
    public function testPublishingLeavesNoThread(Route $route): void
    {
        $threads = Php::evaluate(<<<'PHP'
            $bunny = new VorpalBunny('localhost', $port);
            $bunny->publish('', $queue, 'x');
            $bunny->inspectQueue($queue);
            usleep(200_000);
            return count(glob('/proc/self/task/*'));
            PHP, ['port' => self::port($route), 'queue' => $this->queue()]);

        self::assertSame(1, $threads);
    }

    public function testAPublishingConnectionHasNoHeartbeat(): void
    {
        (new VorpalBunny(self::url(user: $user = self::user())))->publish('', $this->queue(), 'x');

        self::assertSame([0], array_column(self::broker()->admin()->connections($user), 'heartbeat'));
    }

    public function testAnExpiredSessionIsReplacedWithinTheCall(): void
    {
        $opened = Php::evaluate(<<<'PHP'
            $bunny = new VorpalBunny($url, session_timeout: 1);
            $bunny->publish('', $queue, 'first');
            usleep(2_500_000);
            $bunny->publish('', $queue, 'second', ['type' => 'kept', 'priority' => 3]);
            return VorpalBunny::sessions()[0]['opened'];
            PHP, ['url' => self::url(Route::Gateway), 'queue' => $queue = $this->queue()]);

        [, $second] = $messages = self::observer()->drain($queue);
        self::assertSame([2, 2], [$opened, count($messages)]);
        self::assertSame(['second', 'kept', 3], [$second->getBody(), $second->get('type'), $second->get('priority')]);
    }

    /** @dataProvider routes */
    public function testAConnectionThatClosedWhileIdleIsReplacedWithinTheCall(Route $route): void
    {
        [$bunny, $proxy, $queue] = $this->warmSession($route);

        foreach ([Proxy::CUT, Proxy::RESET] as $ending) {
            $proxy->now($ending);
            $bunny->publish('', $queue, $ending);
        }

        self::assertQueueHolds([Proxy::CUT, Proxy::RESET], $queue);
    }

    /** @dataProvider routes */
    public function testAMessageWhoseConfirmIsLostIsSentAgainUnderItsId(Route $route): void
    {
        [$bunny, $proxy, $queue] = $this->warmSession($route);
        $proxy->at(Proxy::DOWN, $route->confirm(), Proxy::RESET);

        self::assertTrue($bunny->publish('', $queue, 'twice', ['type' => 'kept']));

        [$first, $second] = self::observer()->drain($queue);
        self::assertSame($first->get_properties(), $second->get_properties());
        self::assertSame(['twice', 'kept'], [$second->getBody(), $second->get('type')]);
    }

    /** @dataProvider routes */
    public function testASlowBrokerCausesNoDuplicate(Route $route): void
    {
        [$bunny, $proxy, $queue] = $this->warmSession($route, 4);
        $proxy->delay(Proxy::DOWN, 2);

        self::assertTakes(2, 4, fn () => $bunny->publish('', $queue, 'once'));

        self::assertQueueHolds(['once'], $queue);
    }

    /** @dataProvider routes */
    public function testSilenceIsUnconfirmedAndThenCallsFailAtOnceForASecond(Route $route): void
    {
        [$bunny, $proxy, $queue] = $this->warmSession($route, 1);
        $publish = fn (string $body) => fn () => $bunny->publish('', $queue, $body);
        $proxy->now(Proxy::HOLD);

        $silence = self::assertTakes(
            0.9,
            2,
            fn () => self::assertThrows(UnconfirmedException::class, $publish('sent')),
        );
        self::assertTakes(0, 0.5, fn () => self::assertThrows(UnavailableException::class, $publish('not sent')));

        self::assertSame(self::observer()->only($queue)->get('message_id'), $silence->message_id);
        $proxy->release();
        usleep(1_100_000);
        $publish('resumed')();
        self::assertSame(2, $proxy->accepted(), 'The silent connection must not be used again');
        self::assertQueueHolds(['resumed'], $queue);
    }

    /** @dataProvider routes */
    public function testOneDeadlineCoversEveryStepOfACall(Route $route): void
    {
        $proxy = new Proxy(self::port($route));
        $proxy->delay(Proxy::DOWN, 0.8);
        $bunny = new VorpalBunny(self::url($route, via: $proxy) . '?call_timeout=1');
        $publish = fn () => $bunny->publish('', 'any', 'x');

        $class = $route === Route::Amqp ? UnavailableException::class : UnconfirmedException::class;
        self::assertTakes(0.9, 1.5, fn () => self::assertThrows($class, $publish));
    }

    /** @dataProvider routes */
    public function testAWorkingSessionTriesUntilTheDeadlineAndThenFailsAtOnce(Route $route): void
    {
        [$bunny, $proxy, $queue] = $this->warmSession($route, 1.5);
        $fail = fn () => self::assertThrows(UnavailableException::class, fn () => $bunny->publish('', $queue, 'x'));
        $port = $proxy->port;
        unset($proxy);

        self::assertTakes(1, 2.5, $fail);
        self::assertTakes(0, 0.5, $fail);

        $proxy = new Proxy(self::port($route), $port);
        usleep(1_100_000);
        $bunny->publish('', $queue, 'back');
        self::assertQueueHolds(['back'], $queue);
    }

    /** @dataProvider routes */
    public function testAServerThatTakesLoginsButLosesEveryMessageCannotFillThePool(Route $route): void
    {
        [$bunny, $proxy, $queue] = $this->warmSession($route, 1);
        $proxy->at(Proxy::UP, 'always lost', Proxy::RESET, times: 1000);
        $publish = fn () => $bunny->publish('', $queue, 'always lost');

        self::assertTakes(0.7, 2, fn () => self::assertThrows(UnconfirmedException::class, $publish));
        self::assertTakes(0, 0.5, fn () => self::assertThrows(UnavailableException::class, $publish));
    }

    /** @dataProvider routes */
    public function testAnExitingProcessSaysGoodbyeWithoutWaitingLong(Route $route): void
    {
        $proxy = new Proxy(self::port($route));
        $goodbye = $route === Route::Amqp ? Proxy::method(10, 50) : '"close"';
        $proxy->at(Proxy::UP, $goodbye, Proxy::HOLD);

        $done = (float) Php::run(
            '(new VorpalBunny($url))->publish("", $queue, "x"); echo microtime(true);',
            ['url' => self::url($route, via: $proxy), 'queue' => $this->queue()],
        );

        self::assertLessThan(1, microtime(true) - $done);
        self::assertSame(1, Wait::until($proxy->triggered(...), 'the goodbye'));
    }

    /** @return array{VorpalBunny, Proxy, string} With an empty queue. */
    private function warmSession(Route $route, float $callTimeout = 3): array
    {
        [$proxy, $queue] = [new Proxy(self::port($route)), $this->queue()];
        (new VorpalBunny($url = self::url($route, via: $proxy)))->publish('', $queue, 'warm');
        self::observer()->drain($queue);
        return [new VorpalBunny($url, call_timeout: $callTimeout), $proxy, $queue];
    }
}
