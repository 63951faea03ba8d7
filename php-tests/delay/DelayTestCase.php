<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Delay;

use PhpAmqpLib\Channel\AMQPChannel;
use PhpAmqpLib\Message\AMQPMessage;
use VorpalBunny;
use VorpalBunny\Tests\Rig\{BrokerTestCase, Observer, Proxy, Route};

/** Each test has a ladder of its own. */
abstract class DelayTestCase extends BrokerTestCase
{
    protected string $prefix;

    protected function setUp(): void
    {
        parent::setUp();
        $this->prefix = self::name('delay');
        // The broker tries a message that it could not pass on again after 3 minutes.
        self::broker()->evaluate('application:set_env(rabbit, dead_letter_worker_publisher_confirm_timeout, 1000)');
    }

    protected function tearDown(): void
    {
        array_map(self::observer()->deleteQueue(...), $this->ladderQueues());
        parent::tearDown();
    }

    protected function bunny(Route $route = Route::Amqp, string $user = 'guest', ?Proxy $via = null): VorpalBunny
    {
        $options = ['delay_prefix' => $this->prefix];
        return new VorpalBunny(self::url($route, $user, $via), call_timeout: 30, options: $options);
    }

    /** @return list<string> Those whose names go on with $start after the prefix. */
    protected function ladderQueues(string $start = ''): array
    {
        $isOurs = fn (string $queue) => str_starts_with($queue, "$this->prefix.$start");
        return array_values(array_filter(self::broker()->admin()->queues(), $isOurs));
    }

    /** @return array{string, string} A new exchange, and a queue that is bound to it with that key. */
    protected function boundQueue(string $key, string $type = 'topic', array $arguments = []): array
    {
        self::observer()->declareExchange($exchange = self::name('exchange'), $type);
        self::observer()->bind($queue = $this->queue($arguments), $exchange, $key);
        return [$exchange, $queue];
    }

    /**
     * Consumes with php-amqplib.
     *
     * @return list<array{AMQPMessage, float}> Each message, and the time at which it came.
     */
    protected static function receive(string $queue, int $count = 1, ?Observer $observer = null): array
    {
        return ($observer ?? self::observer())->onChannel(function (AMQPChannel $channel) use ($queue, $count): array {
            $received = [];
            $channel->basic_consume($queue, no_ack: true, callback: function (AMQPMessage $message) use (&$received) {
                $received[] = [$message, microtime(true)];
            });
            while (count($received) < $count) {
                $channel->wait(timeout: 30);
            }
            return $received;
        });
    }

    protected static function assertArrive(array $bodies, string $queue): void
    {
        $received = array_map(fn (array $arrival) => $arrival[0]->getBody(), self::receive($queue, count($bodies)));

        self::assertEqualsCanonicalizing($bodies, $received);
    }

    /** Each body is the time at which its message is due. */
    protected static function assertOnTime(array $arrivals, float $atMostLate = 1.0): void
    {
        $lateness = array_map(fn (array $arrival) => $arrival[1] - (float) $arrival[0]->getBody(), $arrivals);

        self::assertGreaterThanOrEqual(0, min($lateness), 'A message came early');
        self::assertLessThan($atMostLate, max($lateness), 'A message came late');
    }

    protected static function dueIn(float $seconds): string
    {
        return sprintf('%.6f', microtime(true) + $seconds);
    }
}
