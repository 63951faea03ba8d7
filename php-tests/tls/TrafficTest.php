<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Tls;

use VorpalBunny\Tests\Rig\{Php, Process, Proxy, Wait};

/** What TLS records and their buffers could break, once the handshake is done. */
final class TrafficTest extends TlsTestCase
{
    public static function publishingLinks(): array
    {
        return array_filter([...self::links()], fn (array $case) => $case !== [Link::Subscriber]);
    }

    /** @dataProvider publishingLinks */
    public function testLargeAndPipelinedMessagesArriveExactly(Link $link): void
    {
        $vb = new \VorpalBunny($this->entrance($link, self::address($link)), call_timeout: 20);
        $bodies = array_map(random_bytes(...), [16_384, 10_000_000, 1, ...range(16_300, 16_400), ...range(1, 2000)]);
        $queue = $this->queue();

        array_map(fn (string $body) => $vb->publishDeferred('', $queue, $body), $bodies);
        $vb->flush();

        $subscriber = new \VorpalBunny(self::address(Link::Subscriber));
        $subscriber->consume($queue, function ($delivery) use (&$received): void {
            $received[] = md5($delivery->body);
        }, limit: count($bodies), seconds: 30);
        self::assertSame(array_map(md5(...), $bodies), $received);
    }

    /** @dataProvider publishingLinks */
    public function testOneHandshakeServesManyPublishesAndALostConnectionIsReplaced(Link $link): void
    {
        $proxy = new Proxy(Listener::Good->port($link->scheme()));
        $url = $this->entrance($link, self::address($link, $proxy->port));
        $queue = $this->queue();

        foreach ([Proxy::CUT, Proxy::RESET, Proxy::CUT] as $connections => $loss) {
            array_map(fn (string $body) => (new \VorpalBunny($url))->publish('', $queue, $body), ['a', 'b', 'c']);
            self::assertQueueHolds(['a', 'b', 'c'], $queue);
            self::assertSame($connections + 1, $proxy->accepted());
            $proxy->now($loss);
        }
    }

    /** @dataProvider publishingLinks */
    public function testAForkedChildSpoilsNoTlsStateOfItsParent(Link $link): void
    {
        $proxy = new Proxy(Listener::Good->port($link->scheme()));
        $url = $this->entrance($link, self::address($link, $proxy->port));
        Php::run(<<<'PHP'
            $vb = new VorpalBunny($url);
            $vb->publish('', $queue, 'before');
            pcntl_fork() ? pcntl_wait($status) : exit($vb->publish('', $queue, 'child') ? 0 : 1);
            $vb->publish('', $queue, 'after');
            PHP, ['url' => $url, 'queue' => $queue = $this->queue()]);

        self::assertQueueHolds(['before', 'child', 'after'], $queue);
        self::assertSame($link === Link::Gateway ? 1 : 2, $proxy->accepted());
    }

    public function testAProcessMayForkAndExitWhileItsSubscriptionShakesHands(): void
    {
        $proxy = new Proxy(Listener::Good->port('amqps'));
        $script = Php::start(<<<'PHP'
            $jobs = (new VorpalBunny($flaky))->subscribe($queue);
            echo 'subscribed';
            for ($child = 0; $child < 20; $child++) {
                $jobs->next(0.01);
                pcntl_fork() ? pcntl_wait($status) : exit((new VorpalBunny($url))->publish('', $results, 'x') ? 0 : 1);
                $status === 0 || exit(1);
            }
            PHP, [
            'flaky' => self::address(Link::Subscriber, $proxy->port),
            'url' => self::address(Link::Publisher),
            'queue' => $this->queue(),
            'results' => $results = $this->queue(),
        ]);
        $script->waitForOutput('subscribed');
        $proxy->at(Proxy::UP, "\x17\x03\x03", Proxy::CUT, times: 10_000);
        $proxy->now(Proxy::CUT);

        self::assertSame([0, 20], [$script->wait(60), self::observer()->count($results)], $script->errors());
    }

    public function testPhpsOwnOpenSslAndOursDoNotDisturbEachOther(): void
    {
        $variables = ['url' => self::address(Link::Publisher), 'queue' => $queue = $this->queue()];

        $outcome = Php::evaluate(<<<'PHP'
            $vb = new VorpalBunny($url);
            $trust = stream_context_create(['ssl' => ['cafile' => $authority]]);
            foreach (['one', str_repeat('two', 100_000)] as $body) {
                @openssl_x509_read('no certificate');
                @stream_socket_client('tls://localhost:5671');
                $vb->publish('', $queue, $body);
                $connected[] = (bool) stream_socket_client('tls://localhost:5671', context: $trust);
            }
            return [$connected, VorpalBunny::sessions()[0]['opened']];
            PHP, $variables + ['authority' => Certificates::of('ca')]);

        self::assertSame([[[true, true], 1], 2], [$outcome, self::observer()->count($queue)]);
    }

    public function testWritingToAResetConnectionRaisesNoSigpipe(): void
    {
        $proxy = new Proxy(Listener::Good->port('amqps'));
        $proxy->at(Proxy::UP, "\x17\x03\x03\x40", Proxy::RESET);

        Php::run(<<<'PHP'
            pcntl_signal(SIGPIPE, SIG_DFL);
            (new VorpalBunny($url, call_timeout: 20))->publish('', $queue, str_repeat('x', 15_000_000));
            PHP, ['url' => self::address(Link::Publisher, $proxy->port), 'queue' => $queue = $this->queue()]);

        self::assertSame([1, 1], [$proxy->triggered(), self::observer()->count($queue)]);
    }

    public function testASubscriptionKeepsItsHeartbeatsAndReconnects(): void
    {
        $proxy = new Proxy(Listener::Good->port('amqps'));
        $vb = new \VorpalBunny(self::address(Link::Subscriber, $proxy->port, ['heartbeat' => 1]));
        $subscription = $vb->subscribe($queue = $this->queue());

        sleep(4);
        self::observer()->publish($queue, ['one']);
        self::assertSame([false, 1], [$subscription->next(15)->redelivered, $proxy->accepted()]);
        $proxy->now(Proxy::CUT);
        self::assertSame([true, 2], [$subscription->next(15)->redelivered, $proxy->accepted()]);
    }

    /** The broker drops a connection on which a write has waited for 30 s. */
    public function testPrefetchedMessagesAreReadWhileAHandlerWorks(): void
    {
        self::observer()->publish($queue = $this->queue(), ['first', str_repeat('x', 15_000_000)]);
        $subscription = (new \VorpalBunny(self::address(Link::Subscriber)))->subscribe($queue);
        $subscription->next(15)->ack();

        $received = function (): int {
            preg_match_all('/bytes_received:(\d+)/', Process::run(['ss', '-Hti', 'dport = :5671']), $counts);
            return (int) max($counts[1]);
        };
        self::assertTrue(Wait::until(fn () => $received() >= 15_000_000, 'the second to be read'));
    }

    public function testAnHttpsPathIsTheRpcPrefix(): void
    {
        $options = ['cacertfile' => Certificates::of('ca')];

        $this->assertCarries(Link::Https, 'https://localhost/mounted/here', compact('options'));
    }
}
