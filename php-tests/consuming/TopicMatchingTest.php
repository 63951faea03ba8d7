<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Consuming;

use PhpAmqpLib\Channel\AMQPChannel;
use PhpAmqpLib\Message\AMQPMessage;
use Random\Engine\Mt19937;
use Random\Randomizer;
use VorpalBunny\Delivery;
use VorpalBunny\Dispatcher;

final class TopicMatchingTest extends ConsumingTestCase
{
    private const WORDS = ['a', 'a', 'a', 'b', 'b', 'A', 'ab', 'é', '', 'a*', '#b'];

    public function testAgreesWithTheBrokerOnGeneratedPatternsAndKeys(): void
    {
        $random = new Randomizer(new Mt19937(2011));
        $wildcards = ['*', '*', '*', '*', '#', '#', '#', '#'];
        $patterns = self::generate($random, [...self::WORDS, ...$wildcards], ['', '.', '*', '#', '#.#', '*.#', '#.*']);
        // RabbitMQ 4.3 refuses to bind a pattern with more than two.
        $patterns = array_filter($patterns, fn ($pattern) => count(array_keys(explode('.', $pattern), '#')) <= 2);
        $keys = self::generate($random, [...self::WORDS, '*'], ['', '.', '..', 'a.', '.a', '#']);

        $ours = array_fill_keys($patterns, []);
        $events = (new Dispatcher($this->vb))->on('#', fn () => null);
        foreach ($patterns as $pattern) {
            $events->on($pattern, function (Delivery $delivery) use ($pattern, &$ours): void {
                $ours[$pattern][] = $delivery->routing_key;
            });
        }
        array_map(fn (string $key) => $events->handle(new Delivery(routing_key: $key)), $keys);

        self::assertSame($this->routedByTheBroker($patterns, $keys), $ours);
        self::assertGreaterThan(1000, count($ours, COUNT_RECURSIVE));
    }

    public function testManyHashesDoNotMakeItExplode(): void
    {
        $events = (new Dispatcher($this->vb))->on(str_repeat('#.a.', 60) . 'b', fn () => null);
        $handle = fn () => $events->handle(new Delivery(routing_key: str_repeat('a.', 120) . 'c'));

        self::assertTakes(0, 2, fn () => self::assertThrows(\DomainException::class, $handle));
    }

    /** @return list<string> $edgeCases, and others of up to four words. */
    private static function generate(Randomizer $random, array $words, array $edgeCases): array
    {
        $word = fn () => $words[$random->getInt(0, count($words) - 1)];
        $generated = array_map(fn () => implode('.', array_map($word, range(1, $random->getInt(1, 4)))), range(1, 250));
        return array_values(array_unique([...$edgeCases, ...$generated]));
    }

    /** @return array<string, list<string>> The keys that reach each pattern. */
    private function routedByTheBroker(array $patterns, array $keys): array
    {
        return self::observer()->onChannel(function (AMQPChannel $channel) use ($patterns, $keys): array {
            $channel->exchange_declare($exchange = self::name('topics'), 'topic');
            $queues = [];
            foreach ($patterns as $pattern) {
                [$queues[$pattern]] = $channel->queue_declare(exclusive: true, auto_delete: false);
                $channel->queue_bind($queues[$pattern], $exchange, $pattern);
            }
            $channel->confirm_select();
            array_map(fn (string $key) => $channel->basic_publish(new AMQPMessage($key), $exchange, $key), $keys);
            $channel->wait_for_pending_acks(60);

            $routed = array_map(self::observer()->bodies(...), $queues);
            array_map(fn (string $queue) => $channel->queue_delete($queue), $queues);
            return $routed;
        });
    }
}
