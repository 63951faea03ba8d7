<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

use PHPUnit\Framework\TestCase;

/** Tests that share one broker and one gateway, and keep apart by giving everything a new name. */
abstract class BrokerTestCase extends TestCase
{
    /** Of every user that user() adds. */
    protected const PASSWORD = 'jabberwock-s3cret';

    private static Broker $broker;
    private static Gateway $gateway;
    private static Observer $observer;
    /** @var list<string> */
    private array $queues = [];

    /** @return array<string, array{Route}> */
    public static function routes(): array
    {
        return ['AMQP' => [Route::Amqp], 'gateway' => [Route::Gateway]];
    }

    protected function setUp(): void
    {
        self::broker();
    }

    protected function tearDown(): void
    {
        array_map(self::observer()->deleteQueue(...), $this->queues);
    }

    /** Crosses a data provider's cases with the routes, which become the first argument. */
    protected static function onEachRoute(array $cases): iterable
    {
        foreach (self::routes() as $routeName => [$route]) {
            foreach ($cases as $name => $arguments) {
                yield "$name, $routeName" => [$route, ...$arguments];
            }
        }
    }

    /** On the stock port. A test that stops it has to start it again. */
    protected static function broker(): Broker
    {
        return self::$broker ??= (new Broker())->start();
    }

    /** Not on the stock port, so that a host alone still means AMQP. */
    protected static function gateway(): Gateway
    {
        return self::$gateway ??= new Gateway();
    }

    protected static function observer(): Observer
    {
        return self::$observer ??= new Observer([self::broker()->port]);
    }

    protected static function port(Route $route): int
    {
        return $route === Route::Amqp ? self::broker()->port : self::gateway()->port;
    }

    /** @param ?Proxy $via One in front of port($route). */
    protected static function url(Route $route = Route::Amqp, string $user = 'guest', ?Proxy $via = null): string
    {
        return $route->url($via->port ?? self::port($route), $user, $user === 'guest' ? 'guest' : self::PASSWORD);
    }

    protected static function name(string $purpose): string
    {
        return $purpose . '-' . bin2hex(random_bytes(5));
    }

    /** A new user means a session of the test's own, and connections that can be counted. */
    protected static function user(): string
    {
        self::broker()->admin()->addUser($user = self::name('user'), self::PASSWORD);
        return $user;
    }

    /** Declares a durable queue, which is deleted after the test. */
    protected function queue(array $arguments = []): string
    {
        self::observer()->declareQueue($queue = $this->queueName(), $arguments);
        return $queue;
    }

    /** Names a queue without declaring it. It is deleted after the test, as are those with the suffixes. */
    protected function queueName(string ...$suffixes): string
    {
        $queue = self::name('queue');
        array_push($this->queues, $queue, ...array_map(fn (string $suffix) => $queue . $suffix, $suffixes));
        return $queue;
    }

    /**
     * @template T of \Throwable
     * @param class-string<T> $class Exactly this one, since the class says where the message is.
     * @param string ...$words What its message has to name, in either case.
     * @return T
     */
    protected static function assertThrows(string $class, callable $action, string ...$words): \Throwable
    {
        try {
            $action();
        } catch (\Throwable $thrown) {
            self::assertSame($class, $thrown::class, $thrown->getMessage());
            foreach ($words as $word) {
                self::assertStringContainsStringIgnoringCase($word, $thrown->getMessage());
            }
            return $thrown;
        }
        self::fail("No $class was thrown");
    }

    /** Returns what $action returned. */
    protected static function assertTakes(float $atLeast, float $atMost, callable $action): mixed
    {
        $start = microtime(true);
        $result = $action();
        $seconds = microtime(true) - $start;
        self::assertThat($seconds, self::logicalAnd(self::greaterThanOrEqual($atLeast), self::lessThan($atMost)));
        return $result;
    }

    /**
     * Empties the queue.
     *
     * @param list<string> $bodies All that it should hold, in order.
     */
    protected static function assertQueueHolds(array $bodies, string $queue): void
    {
        self::assertSame($bodies, self::observer()->bodies($queue));
    }
}
