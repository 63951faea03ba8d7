<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Publishing;

use VorpalBunny\Tests\Rig\{Apache, BrokerTestCase, Fpm, Php, Proxy, Route};

/** The session outlives the request. */
final class WebServerTest extends BrokerTestCase
{
    public static function servers(): iterable
    {
        return self::onEachRoute(['FPM' => [Fpm::class], 'Apache' => [Apache::class]]);
    }

    public function testTheTwoLinesRunAgainstAStockBroker(): void
    {
        self::observer()->declareExchange('test_exchange');
        self::observer()->bind($queue = $this->queue(), 'test_exchange', 'test');
        $fpm = new Fpm();
        $page = $fpm->page(<<<'PHP'
            $vb = new VorpalBunny('localhost');
            $vb->publish('test_exchange', 'test', 'Hello World!');
            echo json_encode(array_column(VorpalBunny::sessions(), 'published', 'opened'));
            PHP);

        self::assertSame(['{"1":1}', '{"1":2}'], [$fpm->get($page), $fpm->get($page)]);

        self::assertQueueHolds(['Hello World!', 'Hello World!'], $queue);
    }

    /** @dataProvider servers */
    public function testAWorkerConnectsOnceForAllItsRequests(Route $route, string $class): void
    {
        [$server, $proxy, $user, $queue] = [new $class(), new Proxy(self::port($route)), self::user(), $this->queue()];
        $page = $server->page(Php::define(['url' => self::url($route, $user, $proxy), 'queue' => $queue])
            . '(new VorpalBunny($url))->publish("", $queue, $_GET["n"]);');
        $numbers = array_map(strval(...), range(1, 20));

        $server->get($page, ['n' => 'first']);
        $connections = self::broker()->admin()->connections($user);
        array_map(fn (string $number) => $server->get($page, ['n' => $number]), $numbers);

        self::assertCount(1, $connections);
        self::assertSame($connections, self::broker()->admin()->connections($user));
        self::assertSame([1, ''], [$proxy->accepted(), $server->errors()]);
        self::assertQueueHolds(['first', ...$numbers], $queue);
    }

    /** @dataProvider servers */
    public function testARequestThatDiesLeavesTheSessionUsable(Route $route, string $class): void
    {
        [$server, $proxy, $queue] = [new $class(), new Proxy(self::port($route)), $this->queue()];
        $start = Php::define(['url' => self::url($route, via: $proxy), 'queue' => $queue])
            . '$bunny = new VorpalBunny($url); $bunny->publish("", $queue, "fine");';
        $deaths = [
            '$bunny->publish("no-such", "", "x");',
            '$bunny->publish("", $queue, new class { function __toString() { exit; } });',
            '$bunny->publish("", $queue, new class { function __toString() { return str_repeat("x", 1 << 40); } });',
            '',
        ];

        array_map(fn (string $death) => $server->get($server->page($start . $death)), $deaths);

        self::assertQueueHolds(['fine', 'fine', 'fine', 'fine'], $queue);
        self::assertSame(1, $proxy->accepted());
    }
}
