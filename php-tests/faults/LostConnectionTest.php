<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Faults;

use VorpalBunny\Tests\Rig\{Firewall, Php, Process, Proxy, Route, Wait};

/**
 * A connection that is lost is replaced within the call, and one that is only slow is kept.
 *
 * @group one-stack
 */
final class LostConnectionTest extends FaultTestCase
{
    public static function stages(): iterable
    {
        $amqp = [
            'the greeting' => [Proxy::DOWN, Proxy::method(10, 10), 0],
            'the login' => [Proxy::UP, Proxy::method(10, 11), 0],
            'the opening of the vhost' => [Proxy::DOWN, Proxy::method(10, 41), 0],
            'the opening of the channel' => [Proxy::DOWN, Proxy::method(20, 11), 0],
            'the start of the message' => [Proxy::UP, Proxy::method(60, 40), 0],
            'the middle of the message' => [Proxy::UP, Proxy::method(60, 40), 150_000],
            'the start of the confirm' => [Proxy::DOWN, Route::Amqp->confirm(), -7],
            'the middle of the confirm' => [Proxy::DOWN, Route::Amqp->confirm(), 6],
        ];
        $http = [
            'the start of the request' => [Proxy::UP, 'POST ', 0],
            'the end of its head' => [Proxy::UP, "\r\n\r\n", 4],
            'the middle of the message' => [Proxy::UP, 'POST ', 150_000],
            'the start of the answer' => [Proxy::DOWN, Route::Gateway->confirm(), 0],
            'the middle of the answer' => [Proxy::DOWN, "\r\n\r\n", 6],
        ];
        foreach (Link::cases() as $link) {
            foreach ($link->carries() === Route::Amqp ? $amqp : $http as $name => $stage) {
                yield "$name, $link->value" => [$link, ...$stage];
            }
        }
    }

    /** @dataProvider stages */
    public function testAResetAtAnyStageIsUnseen(Link $link, string $direction, string $marker, int $offset): void
    {
        [$bunny, $queue, $body] = [$this->warm($this->address($link)), $this->queue(), str_repeat('large ', 50_000)];
        $this->proxy->at($direction, $marker, Proxy::RESET, $offset);
        // So that the call has to go through every stage.
        $this->proxy->now(Proxy::RESET);

        self::assertTrue($bunny->publish('', $queue, $body));

        self::assertSame(1, $this->proxy->triggered());
        self::assertArrivedAtLeastOnce([$body], $queue);
    }

    /** @dataProvider links */
    public function testAConnectionThatWentDeadWhileIdleIsReplaced(Link $link): void
    {
        [$bunny, $queue] = [$this->warm($this->address($link)), $this->queue()];
        $this->firewall = Firewall::sever($this->proxy->port);

        self::assertTrue($bunny->publish('', $queue, 'through', ['type' => 'kept']));

        self::assertSame('kept', self::observer()->only($queue)->get('type'));
    }

    /** @dataProvider links */
    public function testAConnectionThatGoesDeadInABatchLosesNothing(Link $link): void
    {
        [$bunny, $queue] = [$this->warm($this->address($link)), $this->queue()];

        foreach ($bodies = self::numbers(2000) as $body) {
            if ($body === '1000') {
                // Only what is sent on a dead connection shows it to be dead, and the gateway route sends nothing
                // while it waits for an answer. So there the first half has to be through.
                $link === Link::WorkerToBroker || $bunny->inspectQueue($queue);
                $this->firewall = Firewall::sever($this->proxy->port);
            }
            $bunny->publishDeferred('', $queue, $body);
        }

        self::assertSame(2000, $bunny->flush());
        self::assertArrivedAtLeastOnce($bodies, $queue);
    }

    /** @dataProvider links */
    public function testAPauseThatCostsTwoRetransmissionsIsNotADeadConnection(Link $link): void
    {
        $publisher = $this->startPublisher($link, $queue = $this->queue(), 1, callTimeout: 15);
        $this->firewall = Firewall::sever($port = $this->proxy->port);

        $publisher->signal(SIGUSR1);
        // The kernel's table shows how often each connection has retransmitted, after its queues and its timer.
        $hasSentTheSecond = sprintf('/:%04X 01 \S+ \S+ 00000002 /', $port);
        Wait::until(fn () => preg_match($hasSentTheSecond, file_get_contents('/proc/net/tcp')), 'two retransmissions');
        usleep(100_000);
        $this->firewall->lift();

        $publisher->waitForOutput('confirmed');
        self::assertSame([1, 1], [$this->proxy->accepted(), self::observer()->count($queue)]);
    }

    /** @dataProvider links */
    public function testAClosedWindowIsNotADeadConnection(Link $link): void
    {
        $publisher = $this->startPublisher($link, $queue = $this->queue(), 12 << 20, callTimeout: 15);
        $this->proxy->now(Proxy::STALL, Proxy::UP);
        $publisher->signal(SIGUSR1);

        sleep(2);
        $this->proxy->release();

        self::assertSame([0, 'warm confirmed'], [$publisher->wait(), $publisher->output()]);
        self::assertSame([1, 1], [$this->proxy->accepted(), self::observer()->count($queue)]);
    }

    /** @dataProvider links */
    public function testAMessageThatWasSentIsUnconfirmedThoughTheResendIsRefused(Link $link): void
    {
        $publisher = $this->startPublisher($link, $queue = $this->queue(), 10, callTimeout: 1.5);
        $this->proxy->now(Proxy::HOLD);
        $publisher->signal(SIGUSR1);
        self::observer()->waitForCount($queue, 1);

        $this->proxy = null;

        $id = self::observer()->only($queue)->get('message_id');
        self::assertSame([0, "warm unconfirmed $id"], [$publisher->wait(), $publisher->output()], $publisher->errors());
    }

    /** @dataProvider routes */
    public function testAConnectionThatTheBrokerClosedIsReplaced(Route $route): void
    {
        [$bunny, $queue] = [$this->warm(self::url($route, $user = self::user())), $this->queue()];

        foreach ($bodies = self::numbers(3) as $body) {
            self::broker()->admin()->closeConnections($user);
            $bunny->publish('', $queue, $body);
        }

        self::assertArrivedAtLeastOnce($bodies, $queue);
    }

    /** @dataProvider routes */
    public function testACallWaitsForABrokerThatIsRestarting(Route $route): void
    {
        [$bunny, $queue] = [$this->warm(self::url($route, self::user()), callTimeout: 90), $this->queue()];
        self::broker()->stop();
        self::broker()->launch();

        try {
            $bunny->publish('', $queue, 'patient');
        } finally {
            self::broker()->start();
        }

        self::assertQueueHolds(['patient'], $queue);
    }

    /** @dataProvider links */
    public function testAnIdleConnectionIsProbedWithin30Seconds(Link $link): void
    {
        $this->warm($this->address($link));

        $timer = Wait::until(function (): array {
            $socket = Process::run(['ss', '--tcp', '--options', '--numeric', 'dport', (string) $this->proxy->port]);
            return preg_match('/keepalive,(\w+)/', $socket, $found) ? $found : [];
        }, 'a keepalive timer', 3);

        self::assertMatchesRegularExpression('/^([12]?\d|30)(sec)?$/', $timer[1]);
    }

    public function testASubscriptionWhoseConnectionWentDeadResumes(): void
    {
        $url = $this->address(Link::WorkerToBroker) . '?heartbeat=1';
        $subscription = (new \VorpalBunny($url))->subscribe($queue = $this->queue());
        $this->firewall = Firewall::sever($this->proxy->port);

        self::observer()->publish($queue, ['after']);

        self::assertSame('after', $subscription->next(20)?->body);
    }

    /** Starts a script with a warm session. On SIGUSR1 it publishes $size bytes, and says what came of it. */
    private function startPublisher(Link $link, string $queue, int $size, float $callTimeout): Process
    {
        $publisher = Php::start(<<<'PHP'
            pcntl_sigprocmask(SIG_BLOCK, [SIGUSR1]);
            (new VorpalBunny($url))->publish('', 'nowhere', 'warm', mandatory: false);
            echo 'warm ';
            pcntl_sigwaitinfo([SIGUSR1]);
            try {
                (new VorpalBunny($url, call_timeout: $callTimeout))->publish('', $queue, str_repeat('x', $size));
                echo 'confirmed';
            } catch (VorpalBunny\UnconfirmedException $exception) {
                echo "unconfirmed $exception->message_id";
            }
            PHP, ['url' => $this->address($link)] + compact('queue', 'size', 'callTimeout'));
        $publisher->waitForOutput('warm');
        return $publisher;
    }
}
