<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Faults;

use VorpalBunny\Tests\Rig\{Canned, Firewall, Php, Proxy, Route, Sandbox};
use VorpalBunny\UnavailableException;

/**
 * An address with several hosts works while any of them does.
 *
 * @group one-stack
 */
final class FailoverTest extends FaultTestCase
{
    private const TROUBLES = ['refuses' => ['refuses'], 'stalls' => ['stalls'], 'is black-holed' => ['is black-holed']];

    private ?Canned $silent = null;

    public static function troubles(): array
    {
        return self::TROUBLES;
    }

    public static function troublesOnEachLink(): iterable
    {
        return self::onEachLink(self::TROUBLES);
    }

    protected function tearDown(): void
    {
        $this->silent = null;
        parent::tearDown();
    }

    /** @dataProvider troublesOnEachLink */
    public function testAFirstCallGetsPastAHostThat(Link $link, string $trouble): void
    {
        [$hosts, $queue] = [$this->hostsWithOneThat($trouble, self::port($link->carries())), $this->queue()];

        // Each starts at a random host, so there have to be several.
        $urls = array_map(fn () => $this->address($link, $hosts), range(1, 6));
        $code = '(new VorpalBunny($url))->publish("", $queue, "past");';
        $workers = array_map(fn (string $url) => Php::start($code, ['url' => $url, 'queue' => $queue]), $urls);

        array_map(fn ($worker) => self::assertSame(0, $worker->wait(), $worker->errors()), $workers);
        self::assertQueueHolds(array_fill(0, 6, 'past'), $queue);
    }

    /** @dataProvider troubles */
    public function testASubscriptionGetsPastAHostThat(string $trouble): void
    {
        $url = 'amqp://' . $this->hostsWithOneThat($trouble, self::broker()->port);
        self::observer()->publish($queue = $this->queue(), self::numbers(6));

        $code = '(new VorpalBunny($url))->consume($queue, fn ($delivery) => print $delivery->body, limit: 1);';
        $workers = array_map(fn () => Php::start($code, ['url' => $url, 'queue' => $queue]), range(1, 6));

        array_map(fn ($worker) => self::assertSame(0, $worker->wait(), $worker->errors()), $workers);
        self::assertEqualsCanonicalizing(self::numbers(6), array_map(fn ($worker) => $worker->output(), $workers));
    }

    public static function deaths(): iterable
    {
        return self::onEachLink(['with a reset' => [false], 'in silence' => [true]]);
    }

    /** @dataProvider deaths */
    public function testAWorkingSessionLeavesAHostThatDies(Link $link, bool $silently): void
    {
        $proxies = [new Proxy(self::port($link->carries())), new Proxy(self::port($link->carries()))];
        [$bunny, $queue] = [$this->warm($this->address($link, self::hosts($proxies))), $this->queue()];
        $used = $proxies[0]->accepted() ? 0 : 1;
        if ($silently) {
            $this->firewall = Firewall::blackHole($proxies[$used]->port);
        } else {
            unset($proxies[$used]);
        }

        self::assertTrue($bunny->publish('', $queue, 'moved'));

        self::assertQueueHolds(['moved'], $queue);
    }

    /** @dataProvider routes */
    public function testWorkersSpreadOverTheHostsThoughForkedFromOneParent(Route $route): void
    {
        $proxies = array_map(fn () => new Proxy(self::port($route)), range(1, 3));
        $url = strstr(self::url($route), '127.', true) . self::hosts($proxies);

        Php::run(<<<'PHP'
            (new VorpalBunny($url))->publish('', $queue, 'parent');
            for ($child = 0; $child < 60; $child++) {
                pcntl_fork() ? pcntl_wait($status) : exit((int) !(new VorpalBunny($url))->publish('', $queue, 'child'));
            }
            PHP, ['url' => $url, 'queue' => $queue = $this->queue()]);

        self::assertSame(61, self::observer()->count($queue));
        self::assertGreaterThan(2, min(array_map(fn (Proxy $proxy) => $proxy->accepted(), $proxies)));
    }

    /** @dataProvider links */
    public function testHostsThatAllStallShareOneDeadline(Link $link): void
    {
        $silent = [new Canned(), new Canned(), new Canned()];
        $bunny = new \VorpalBunny($this->address($link, self::hosts($silent)), call_timeout: 1);

        self::assertTimesOut(1, UnavailableException::class, fn () => $bunny->publish('', 'any', 'x'));
    }

    private function hostsWithOneThat(string $trouble, int $workingPort): string
    {
        $port = $trouble === 'stalls' ? ($this->silent = new Canned())->port : Sandbox::freePort();
        $this->firewall = $trouble === 'is black-holed' ? Firewall::blackHole($port) : null;
        return "127.0.0.1:$port,127.0.0.1:$workingPort";
    }

    /** @param array<Proxy|Canned> $servers */
    private static function hosts(array $servers): string
    {
        return implode(',', array_map(fn (object $server) => "127.0.0.1:$server->port", $servers));
    }
}
