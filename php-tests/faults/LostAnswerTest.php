<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Faults;

use VorpalBunny;
use VorpalBunny\Tests\Rig\{Firewall, Plugin, Proxy};
use VorpalBunny\UnconfirmedException;

/** A purge or a delete is made once at most, since a second would remove what has come since the first. */
final class LostAnswerTest extends FaultTestCase
{
    /** The method, the marker of its answer on AMQP, and its name in JSON-RPC. */
    private const REMOVALS = [
        'purgeQueue' => ['purgeQueue', "\0\x32\0\x1F", 'queue.purge'],
        'deleteQueue' => ['deleteQueue', "\0\x32\0\x29", 'queue.delete'],
        'deleteExchange' => ['deleteExchange', "\0\x28\0\x15", 'exchange.delete'],
    ];

    public static function removalsOnEachRoute(): iterable
    {
        foreach ([Link::WorkerToBroker, Link::WorkerToGateway] as $link) {
            foreach (self::REMOVALS as $name => $removal) {
                yield "$name, $link->value" => [$link, ...$removal];
            }
        }
    }

    /** @dataProvider removalsOnEachRoute */
    public function testAnUnansweredRemovalIsUnconfirmed(Link $link, string $method, string $ok, string $name): void
    {
        [$bunny, $queue] = [$this->warm($this->address($link)), $this->queue()];
        $this->proxy->at(Proxy::DOWN, $link === Link::WorkerToGateway ? "{$name}_ok" : $ok, Proxy::RESET);

        self::assertThrows(UnconfirmedException::class, fn () => $bunny->$method($queue));

        self::assertSame([1, 1], [$this->proxy->triggered(), $this->proxy->accepted()]);
        self::assertNull($bunny->inspectQueue(self::name('absent')), 'The next call is served at once');
    }

    public function testAPurgeWhoseAnswerFromThePluginIsLostIsUnconfirmed(): void
    {
        ($plugin = new Plugin())->answer('queue.purge', "HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n");

        self::assertThrows(UnconfirmedException::class, fn () => (new VorpalBunny($plugin->url()))->purgeQueue('test'));

        self::assertSame(1, array_count_values($plugin->methods())['queue.purge']);
    }

    /** @dataProvider links */
    public function testAConnectionThatEndedWhileIdleIsReplacedUnseen(Link $link): void
    {
        [$bunny, $queue] = [$this->warm($this->address($link)), $this->queue()];
        $endings = [
            fn () => $this->proxy->now(Proxy::CUT),
            fn () => $this->proxy->now(Proxy::RESET),
            fn () => $this->firewall = Firewall::sever($this->proxy->port),
        ];

        foreach ($endings as $end) {
            $bunny->publish('', $queue, 'x');
            $end();
            self::assertSame(1, $bunny->purgeQueue($queue));
        }
    }

    public function testADeclarationWhoseAnswerIsLostIsMadeAgain(): void
    {
        [$bunny, $queue] = [$this->warm($this->address(Link::WorkerToBroker)), $this->queueName()];
        $this->proxy->at(Proxy::DOWN, Proxy::method(50, 11), Proxy::RESET);

        $bunny->declareQueue($queue);

        self::assertSame([1, 0], [$this->proxy->triggered(), self::observer()->count($queue)]);
    }
}
