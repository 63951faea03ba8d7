<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Tls;

use VorpalBunny\Tests\Rig\BrokerTestCase;
use VorpalBunny\Tests\Rig\Gateway;
use VorpalBunny\Tests\Rig\Php;

abstract class TlsTestCase extends BrokerTestCase
{
    protected const BODY = 'twas brillig';

    private static ?TlsServers $servers;
    private ?Gateway $ownGateway = null;

    public static function setUpBeforeClass(): void
    {
        self::$servers = new TlsServers(self::broker(), self::gateway()->port);
    }

    public static function tearDownAfterClass(): void
    {
        self::$servers = null;
    }

    public static function links(): iterable
    {
        foreach (Link::cases() as $link) {
            yield $link->value => [$link];
        }
    }

    protected function tearDown(): void
    {
        $this->ownGateway = null;
        parent::tearDown();
    }

    /** It trusts our authority unless $options say otherwise; null leaves an option out. */
    protected static function address(
        Link $link,
        Listener|int $to = Listener::Good,
        array $options = [],
        string $host = 'localhost',
    ): string {
        $port = is_int($to) ? $to : $to->port($link->scheme());
        $query = http_build_query($options + ['cacertfile' => Certificates::of('ca')]);
        return "{$link->scheme()}://$host:$port?$query";
    }

    /** What PHP connects to, for its messages to cross $address. */
    protected function entrance(Link $link, string $address): string
    {
        $this->ownGateway = $link === Link::Gateway ? new Gateway($address) : null;
        if ($link === Link::Https) {
            // The gateway refuses guest through a proxy.
            return str_replace('://', '://' . self::user() . ':' . self::PASSWORD . '@', $address);
        }
        return $this->ownGateway ? "http://127.0.0.1:{$this->ownGateway->port}" : $address;
    }

    /** @param array $arguments For the constructor, beside the host. */
    protected function assertCarries(Link $link, string $address, array $arguments = []): void
    {
        self::assertNull($this->attempt($link, $address, $arguments));
    }

    /** @param string $cause A pattern for what the message has to name. */
    protected function assertFails(Link $link, string $address, string $class, string $cause): void
    {
        [$thrown, $message] = $this->attempt($link, $address) ?? self::fail("$address carried the message");

        self::assertSame($class, $thrown, $message);
        self::assertMatchesRegularExpression("/$cause/i", $message);
    }

    /**
     * Passes a message over the link, in a process that has no sessions and has read no roots.
     *
     * @return ?array{string, string} The class and message of what was thrown.
     */
    private function attempt(Link $link, string $address, array $arguments = []): ?array
    {
        $queue = $this->queue();
        $host = $this->entrance($link, $address);
        $subscribes = $link === Link::Subscriber;
        $subscribes && self::observer()->publish($queue, [self::BODY]);

        $failure = Php::evaluate(<<<'PHP'
            try {
                $vb = new VorpalBunny($host, ...$arguments);
                if ($subscribes) {
                    $job = ($subscription = $vb->subscribe($queue))->next(10);
                    $job->body === $body ? $job->ack() : exit(1);
                    $subscription->close();
                } else {
                    $vb->publish('', $queue, $body);
                }
                return null;
            } catch (Exception $thrown) {
                return [$thrown::class, $thrown->getMessage()];
            }
            PHP, ['body' => self::BODY] + compact('host', 'arguments', 'subscribes', 'queue'));

        // A failure leaves the queue as it was.
        self::assertQueueHolds($subscribes === (bool) $failure ? [self::BODY] : [], $queue);
        return $failure;
    }
}
