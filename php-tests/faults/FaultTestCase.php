<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Faults;

use VorpalBunny\Tests\Rig\{BrokerTestCase, Firewall, Gateway, Proxy, Wait};

abstract class FaultTestCase extends BrokerTestCase
{
    /** Seconds by which a call may miss its deadline on a busy machine. The campaign holds it to 10%. */
    protected const SLACK = 0.5;

    /** Sits on the link that the test breaks. */
    protected ?Proxy $proxy = null;
    /** Lifted after the test. */
    protected ?Firewall $firewall = null;
    /** @var list<Gateway> */
    private array $gateways = [];

    /** @return iterable<string, array{Link}> */
    public static function links(): iterable
    {
        return self::onEachLink(['' => []]);
    }

    protected function tearDown(): void
    {
        [$this->firewall, $this->proxy, $this->gateways] = [null, null, []];
        parent::tearDown();
    }

    /** Crosses a data provider's cases with the links, which become the first argument. */
    protected static function onEachLink(array $cases): iterable
    {
        foreach (Link::cases() as $link) {
            foreach ($cases as $name => $arguments) {
                yield ltrim("$name, $link->value", ', ') => [$link, ...$arguments];
            }
        }
    }

    /** Puts $this->proxy on the link, and returns the port that the link now leads to. */
    protected function intercept(Link $link): int
    {
        $this->proxy = new Proxy(self::port($link->carries()));
        return $this->proxy->port;
    }

    /**
     * The address for a worker whose link leads to $hosts.
     *
     * @param ?string $hosts By default, to a new $this->proxy.
     */
    protected function address(Link $link, ?string $hosts = null): string
    {
        $hosts ??= '127.0.0.1:' . $this->intercept($link);
        return match ($link) {
            Link::WorkerToBroker => "amqp://$hosts",
            Link::WorkerToGateway => "http://$hosts",
            Link::GatewayToBroker => ($this->gateways[] = new Gateway("amqp://$hosts"))->url(),
        };
    }

    /** A client whose session has already worked. */
    protected function warm(string $url, float $callTimeout = 3): \VorpalBunny
    {
        (new \VorpalBunny($url))->publish('', $this->queue(), 'warm');
        return new \VorpalBunny($url, call_timeout: $callTimeout);
    }

    /**
     * Empties the queue, in which a message may stand more than once, but only under one id.
     *
     * @param list<string> $bodies In the order of their first copies.
     */
    protected static function assertArrivedAtLeastOnce(array $bodies, string $queue): void
    {
        $distinct = [];
        foreach (self::observer()->drain($queue) as $message) {
            $distinct[$message->get('message_id')] = $message->getBody();
        }
        self::assertSame($bodies, array_values($distinct));
    }

    /** The call has to throw $class once its deadline is near, and not much later. */
    protected static function assertTimesOut(float $deadline, string $class, callable $call, string ...$words): void
    {
        $fails = fn () => self::assertThrows($class, $call, ...$words);
        self::assertTakes(0.8 * $deadline, $deadline + self::SLACK, $fails);
    }

    /** @param list<class-string> $passing What $publish may throw before it succeeds. */
    protected static function repeatPast(array $passing, callable $publish, float $seconds): void
    {
        Wait::until(function () use ($passing, $publish): bool {
            try {
                return $publish();
            } catch (\Exception $thrown) {
                return in_array($thrown::class, $passing, true) ? false : throw $thrown;
            }
        }, 'a publish to succeed', $seconds);
    }

    /** @return list<string> */
    protected static function numbers(int $count, string $prefix = ''): array
    {
        return array_map(fn (int $number) => $prefix . $number, range(1, $count));
    }
}
