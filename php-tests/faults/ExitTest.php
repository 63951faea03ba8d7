<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Faults;

use VorpalBunny\Tests\Rig\{Firewall, Fpm, Php, Proxy, Route, Wait};

/** A process that ends says goodbye, and does not wait for a broker that will not answer. */
final class ExitTest extends FaultTestCase
{
    public static function endings(): array
    {
        return [
            'the end of the script' => [''],
            'exit()' => ['exit(3);'],
            'an uncaught exception' => ['throw new Exception();'],
            'a fatal error' => ['str_repeat("x", 1 << 40);'],
        ];
    }

    /** @dataProvider endings */
    public function testTheSessionAndTheSubscriptionAreClosedPolitely(string $ending): void
    {
        $url = $this->address(Link::WorkerToBroker);
        $this->proxy->at(Proxy::UP, Proxy::method(10, 50), Proxy::CUT, offset: 1000, times: 2);

        Php::start('$bunny = new VorpalBunny($url); $bunny->publish("", $queue, "x");
            $subscription = $bunny->subscribe($queue);' . $ending, ['url' => $url, 'queue' => $this->queue()])->wait();

        self::assertSame([2, 2], [$this->proxy->accepted(), $this->proxy->triggered()]);
    }

    public function testAnFpmWorkerThatRetiresClosesPolitely(): void
    {
        [$fpm, $url] = [new Fpm(pool: 'pm.max_requests = 1'), $this->address(Link::WorkerToBroker)];
        $this->proxy->at(Proxy::UP, Proxy::method(10, 50), Proxy::CUT, offset: 1000, times: 5);
        $page = $fpm->page(Php::define(['url' => $url, 'queue' => $queue = $this->queue()])
            . '(new VorpalBunny($url))->publish("", $queue, $_GET["n"]);');

        array_map(fn (string $number) => $fpm->get($page, ['n' => $number]), self::numbers(5));

        Wait::until(fn () => $this->proxy->triggered() === 5, 'five goodbyes');
        self::assertQueueHolds(self::numbers(5), $queue);
    }

    /** @dataProvider routes */
    public function testThirtyBlackHoledSessionsShareOneShortWait(Route $route): void
    {
        $this->proxy = new Proxy(self::port($route));
        $urls = array_map(fn () => self::url($route, self::user(), $this->proxy), range(1, 30));

        $this->assertExitsPromptly(<<<'PHP'
            array_map(fn (string $url) => (new VorpalBunny($url))->publish('', $queue, 'x'), $urls);
            PHP, compact('urls'));
    }

    public function testABlackHoledSubscriptionDoesNotHoldUpTheExit(): void
    {
        $url = $this->address(Link::WorkerToBroker);

        $code = '$subscription = (new VorpalBunny($url))->subscribe($queue);';
        $this->assertExitsPromptly($code, compact('url'));
    }

    /** Runs $code, cuts the proxy off, and then lets the script end. */
    private function assertExitsPromptly(string $code, array $variables): void
    {
        $script = Php::start(
            "pcntl_sigprocmask(SIG_BLOCK, [SIGUSR1]); $code echo 'ready'; pcntl_sigwaitinfo([SIGUSR1]);",
            $variables + ['queue' => $this->queue()],
        );
        $script->waitForOutput('ready');
        $this->firewall = Firewall::blackHole($this->proxy->port);

        $script->signal(SIGUSR1);

        self::assertSame(0, self::assertTakes(0, 0.1 + self::SLACK, $script->wait(...)), $script->errors());
    }
}
