<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Publishing;

use VorpalBunny;
use VorpalBunny\{FlushException, RefusedException, UnavailableException, UnroutableException};
use VorpalBunny\Tests\Rig\{BrokerTestCase, Fpm, Gateway, Php, Proxy, Route, Sandbox};

final class SetupTest extends BrokerTestCase
{
    private int $runs = 0;

    /** @dataProvider routes */
    public function testUnderFpmItRunsOnceForTheSessionAndAgainWhenItsWorkIsGone(Route $route): void
    {
        [$fpm, $queue, $exchange] = [new Fpm(), $this->queueName(), self::name('exchange')];
        $url = self::url($route);
        $page = $fpm->page(Php::define(compact('url', 'queue', 'exchange')) . <<<'PHP'
            $bunny = new VorpalBunny($url);
            $bunny->setup($_GET['name'] ?? 'v1', function (VorpalBunny $bunny) use ($queue, $exchange) {
                echo 'declared ';
                $bunny->declareExchange($exchange);
                $bunny->declareQueue($queue);
                $bunny->bindQueue($queue, $exchange);
            });
            echo json_encode($bunny->publish($exchange, '', 'x'));
            PHP);
        $threePages = fn (array $query = []) => array_map(fn () => $fpm->get($page, $query), range(1, 3));
        $once = ['declared true', 'true', 'true'];

        self::assertSame($once, $threePages(), 'A new session');
        self::assertSame($once, $threePages(['name' => 'v2']), 'A new name');
        self::observer()->onChannel(fn ($channel) => $channel->exchange_delete($exchange));
        self::assertSame($once, $threePages(), 'A missing exchange');
        self::assertSame(9, self::observer()->count($queue));
        self::observer()->deleteQueue($queue);
        self::assertSame($once, $threePages(), 'No route');
        self::assertSame([3, ''], [self::observer()->count($queue), $fpm->errors()]);
    }

    public function testUnderFpmItRunsAgainBeforeTheFirstMessageOnANewConnection(): void
    {
        [$fpm, $proxy, $queue] = [new Fpm(), new Proxy(self::broker()->port), $this->queueName()];
        $page = $fpm->page(Php::define(['url' => self::url(via: $proxy), 'queue' => $queue]) . <<<'PHP'
            ($bunny = new VorpalBunny($url))->setup('v1', fn () => print $bunny->declareQueue($queue) . 'declared');
            $bunny->publish('', $queue, 'x', mandatory: false);
            PHP);
        self::assertSame(['declared', ''], [$fpm->get($page), $fpm->get($page)]);

        $proxy->now(Proxy::RESET);
        self::observer()->deleteQueue($queue);

        self::assertSame(['declared', ''], [$fpm->get($page), $fpm->get($page)]);
        self::assertQueueHolds(['x', 'x'], $queue);
    }

    public function testItRunsAgainOnANewSessionWithTheGateway(): void
    {
        [$bunny, $queue] = $this->withSetup(($gateway = new Gateway())->url());

        $gateway->restart();
        array_map(fn (string $body) => $bunny->publish('', $queue, $body), ['one', 'two', 'three']);

        self::assertSame(2, $this->runs);
    }

    /** @dataProvider routes */
    public function testADoneSetupCostsNoRoundTrip(Route $route): void
    {
        $proxy = new Proxy(self::port($route));
        [$bunny, $queue] = $this->withSetup(self::url($route, via: $proxy));
        $bunny->publish('', $queue, 'warm');
        $proxy->turns();

        $bunny->setup('queue', fn () => self::fail('It is done'));
        $bunny->publish('', $queue, 'x');

        self::assertSame([Proxy::UP, Proxy::DOWN], array_column($proxy->turns(), 0));
    }

    /** @dataProvider routes */
    public function testAMessageThatNoSetupCanRouteThrowsAndCostsOneRun(Route $route): void
    {
        [$bunny, $queue] = $this->withSetup(self::url($route, self::user()));

        self::assertThrows(UnroutableException::class, fn () => $bunny->publish('', 'unbound', 'x'));
        self::assertThrows(RefusedException::class, fn () => $bunny->publish('no-such', '', 'x'));
        self::assertThrows(RefusedException::class, fn () => $bunny->publish('', $queue, 'x', ['user_id' => 'other']));
        $bunny->publish('', $queue, 'once');

        self::assertSame(3, $this->runs);
        self::assertQueueHolds(['once'], $queue);
    }

    /** @dataProvider routes */
    public function testADeferredMessageThatMissesFailsAndTheNextFindsItsQueue(Route $route): void
    {
        [$bunny, $queue] = $this->withSetup(self::url($route, self::user()));
        self::observer()->deleteQueue($queue);

        $bunny->publishDeferred('', $queue, 'missed');
        self::assertThrows(FlushException::class, $bunny->flush(...), 'NO_ROUTE');
        $bunny->publishDeferred('', $queue, 'next');

        self::assertSame([1, 2], [$bunny->flush(), $this->runs]);
        self::assertQueueHolds(['next'], $queue);
    }

    public function testAnOutageFailsSetupAndNotADeferredMessage(): void
    {
        $proxy = new Proxy(self::broker()->port, $port = Sandbox::freePort());
        [$bunny, $queue] = $this->withSetup(self::url(via: $proxy) . '?call_timeout=1');
        $proxy = null;

        self::assertThrows(UnavailableException::class, fn () => $bunny->setup('other', fn () => self::fail()));
        self::assertTakes(0, 0.5, fn () => $bunny->publishDeferred('', $queue, 'kept'));

        $proxy = new Proxy(self::broker()->port, $port);
        self::assertSame(1, $bunny->flush());
    }

    public function testACallableThatThrowsIsNotDoneAndIsNotKept(): void
    {
        [$bunny, $queue] = [new VorpalBunny(self::url(user: self::user())), $this->queue()];
        $failing = fn () => throw new \DomainException();

        self::assertThrows(\DomainException::class, fn () => $bunny->setup('v1', $failing));
        $bunny->publish('', $queue, 'x');
        $bunny->setup('v1', fn () => $this->runs++);

        self::assertSame(1, $this->runs);
    }

    public function testACallableThatThrowsOnALaterRunFailsThatPublishAndIsRunAgain(): void
    {
        [$bunny, $queue] = [new VorpalBunny(self::url(user: self::user())), $this->queueName()];
        $bunny->setup('v1', fn () => ++$this->runs === 2 ? throw new \DomainException() : $bunny->declareQueue($queue));
        self::observer()->deleteQueue($queue);

        self::assertThrows(\DomainException::class, fn () => $bunny->publish('', $queue, 'not sent'));
        $bunny->publish('', $queue, 'sent');

        self::assertQueueHolds(['sent'], $queue);
    }

    public function testSetupsMayNestAndPublish(): void
    {
        [$url, $queue, $order] = [self::url(user: self::user()), $this->queueName(), []];
        $connect = function () use ($url, $queue, &$connect, &$order): VorpalBunny {
            ($bunny = new VorpalBunny($url))->setup('outer', function () use ($bunny, $queue, $connect, &$order): void {
                $order[] = 'outer';
                $bunny->setup('inner', function () use ($connect, $queue, &$order): void {
                    $order[] = 'inner';
                    $connect()->declareQueue($queue);
                });
                $bunny->publish('', $queue, 'from the setup');
            });
            return $bunny;
        };

        $bunny = $connect();
        self::observer()->deleteQueue($queue);
        $bunny->publish('', $queue, 'healed');

        self::assertSame(['outer', 'inner', 'outer', 'inner'], $order);
        self::assertQueueHolds(['from the setup', 'healed'], $queue);
    }

    public function testASetupThatIsSuspendedInAFiberIsNotDoneYet(): void
    {
        $bunny = new VorpalBunny(self::url(user: self::user()));
        ($fiber = new \Fiber(fn () => $bunny->setup('v1', fn () => \Fiber::suspend())))->start();

        $bunny->setup('v1', fn () => $this->runs++);
        $fiber->resume();

        self::assertSame([1, true], [$this->runs, $fiber->isTerminated()]);
    }

    public function testAFatalErrorInTheCallableLeavesItToTheNextRequest(): void
    {
        $page = ($fpm = new Fpm())->page(Php::define(['url' => self::url()]) . <<<'PHP'
            (new VorpalBunny($url))->setup('v1', fn () => print $_GET ? str_repeat('x', 1 << 40) : 'declared');
            PHP);

        self::assertSame(['', 'declared', ''], [$fpm->get($page, ['fatal' => 1]), $fpm->get($page), $fpm->get($page)]);
    }

    public function testAnObjectThatItsCallableRefersToIsCollected(): void
    {
        ($bunny = new VorpalBunny(self::url()))->setup(self::name('setup'), fn () => $bunny);
        $weak = \WeakReference::create($bunny);

        unset($bunny);
        gc_collect_cycles();

        self::assertNull($weak->get());
    }

    public function testBadArguments(): void
    {
        [$setup, $nothing] = [(new VorpalBunny(self::url()))->setup(...), fn () => null];

        self::assertThrows(\InvalidArgumentException::class, fn () => $setup(' ', $nothing), 'name is empty');
        self::assertThrows(\InvalidArgumentException::class, fn () => $setup(str_repeat('x', 256), $nothing), '255');
        self::assertThrows(\TypeError::class, fn () => $setup('v1', 'no_such_function'), 'callback');
        self::assertThrows(\Error::class, fn () => $setup('v1', fn () => yield), 'generator');
    }

    /** @return array{VorpalBunny, string} An object whose setup has declared the queue, and counts its runs. */
    private function withSetup(string $url): array
    {
        [$bunny, $queue] = [new VorpalBunny($url), $this->queueName()];
        $bunny->setup('queue', function (VorpalBunny $bunny) use ($queue): void {
            $this->runs++;
            $bunny->declareQueue($queue);
        });
        return [$bunny, $queue];
    }
}
