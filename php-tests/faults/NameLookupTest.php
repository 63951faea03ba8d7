<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Faults;

use VorpalBunny\Tests\Rig\{Firewall, Proxy, Sandbox};
use VorpalBunny\UnavailableException;

/**
 * The names are in the sandbox's own /etc/hosts. Only 127.0.0.1 has servers.
 *
 * @group one-stack
 */
final class NameLookupTest extends FaultTestCase
{
    private string $file;
    private string $original;
    private string $name;

    protected function setUp(): void
    {
        parent::setUp();
        $this->original = file_get_contents($this->file = Sandbox::directory('.') . '/hosts');
        $this->name = self::name('rabbit') . '.test';
    }

    protected function tearDown(): void
    {
        file_put_contents($this->file, $this->original);
        parent::tearDown();
    }

    /** @dataProvider links */
    public function testANameIsLookedUpAgainOnReconnect(Link $link): void
    {
        $this->resolveTo('127.0.0.1');
        $bunny = $this->warm($this->address($link, "$this->name:{$this->intercept($link)}"), callTimeout: 0.5);
        $queue = $this->queue();

        $this->resolveTo('127.0.0.2');
        $bunny->publish('', $queue, 'on the open connection');
        $this->proxy->now(Proxy::RESET);
        usleep(200_000);
        self::assertThrows(UnavailableException::class, fn () => $bunny->publish('', $queue, 'to the new address'));

        $this->resolveTo('127.0.0.1');
        usleep(1_200_000);
        $bunny->publish('', $queue, 'back');
        self::assertQueueHolds(['on the open connection', 'back'], $queue);
    }

    public function testASubscriptionLooksItUpAgainToo(): void
    {
        $this->resolveTo('127.0.0.1');
        $bunny = new \VorpalBunny("amqp://$this->name:{$this->intercept(Link::WorkerToBroker)}");
        $subscription = $bunny->subscribe($queue = $this->queue());

        $this->resolveTo('127.0.0.2');
        $this->proxy->now(Proxy::RESET);
        self::observer()->publish($queue, ['waiting']);
        self::assertNull($subscription->next(1));

        $this->resolveTo('127.0.0.1');
        self::assertSame('waiting', $subscription->next(20)?->body);
    }

    public static function firstAddresses(): iterable
    {
        return self::onEachLink(['the first refuses' => [false], 'the first is black-holed' => [true]]);
    }

    /** @dataProvider firstAddresses */
    public function testEveryAddressOfANameIsTried(Link $link, bool $blackHoled): void
    {
        // The resolver puts IPv6 first, in whatever order the file has them.
        $this->resolveTo('::1', '127.0.0.2', '127.0.0.1');
        [$port, $queue] = [$this->intercept($link), $this->queue()];
        $this->firewall = $blackHoled ? Firewall::blackHole($port, '::1') : null;

        (new \VorpalBunny($this->address($link, "$this->name:$port")))->publish('', $queue, 'found');

        self::assertQueueHolds(['found'], $queue);
    }

    /** @dataProvider links */
    public function testAnUnknownNameIsNamedAtOnceAndNotRemembered(Link $link): void
    {
        $bunny = new \VorpalBunny($this->address($link, "$this->name:" . self::port($link->carries())));
        $queue = $this->queue();

        $publish = fn () => $bunny->publish('', $queue, 'known by now');
        self::assertTakes(0, 1, fn () => self::assertThrows(UnavailableException::class, $publish, $this->name));

        $this->resolveTo('127.0.0.1');
        $publish();
        self::assertQueueHolds(['known by now'], $queue);
    }

    /** The gateway refuses guest under any name but localhost. */
    protected function address(Link $link, ?string $hosts = null): string
    {
        $login = $link === Link::WorkerToGateway ? self::user() . ':' . self::PASSWORD . '@' : '';
        return parent::address($link, $login . $hosts);
    }

    private function resolveTo(string ...$addresses): void
    {
        $lines = array_map(fn (string $address) => "$address $this->name\n", $addresses);
        file_put_contents($this->file, [$this->original, ...$lines]);
    }
}
