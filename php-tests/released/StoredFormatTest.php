<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Released;

use PhpAmqpLib\Message\AMQPMessage;
use VorpalBunny\{Delivery, Dispatcher};
use VorpalBunny\Tests\Consuming\ConsumingTestCase;
use VorpalBunny\Tests\Rig\Observer;

/**
 * What users stored with a release has to open in every later build. Each file in formats/ was made by
 * record.php from a released build, and is never edited. Here php-amqplib puts it back into the broker.
 */
final class StoredFormatTest extends ConsumingTestCase
{
    private const WAITING = 'orders.wait.1000';
    private const DEAD = 'orders.dead';

    private array $format;

    public static function formatsAndLoops(): iterable
    {
        foreach (glob(__DIR__ . '/formats/*.json') as $path) {
            foreach (['listen', 'consume'] as $loop) {
                yield basename($path, '.json') . ", $loop()" => [$path, $loop];
            }
        }
    }

    protected function tearDown(): void
    {
        array_map(self::observer()->deleteQueue(...), ['orders', self::WAITING, self::DEAD]);
        parent::tearDown();
    }

    /** @dataProvider formatsAndLoops */
    public function testAWaitingCopyIsRetriedAndThenDeadLettered(string $path, string $loop): void
    {
        $copies = $this->restore($path, self::WAITING);
        $arguments = $this->queueArguments();

        $this->work($loop, self::throwing(new \RuntimeException('Still down')), 2 * count($copies));

        $this->assertHandledAsFirstPublished($copies, [2, 3]);
        self::observer()->waitForCount(self::DEAD, count($copies));
        $notes = array_map(Observer::headers(...), self::observer()->drain(self::DEAD));
        self::assertSame(array_fill(0, count($copies), 3), array_column($notes, 'x-vorpal-attempts'));
        self::assertSame(array_fill(0, count($copies), 'Still down'), array_column($notes, 'x-vorpal-error'));
        self::assertLeft([], 'orders');
        self::assertSame($arguments, $this->queueArguments());
    }

    /** @dataProvider formatsAndLoops */
    public function testADeadLetterIsReplayed(string $path, string $loop): void
    {
        $copies = $this->restore($path, self::DEAD);

        self::assertSame(count($copies), $this->vb->replayDeadLetters('orders'));
        $this->work($loop, fn () => null, count($copies));

        $this->assertHandledAsFirstPublished($copies, [1]);
        self::assertLeft([], 'orders');
        self::assertDead([], 'orders');
    }

    /** Declares all the queues, fills one of them, and returns its copies. */
    private function restore(string $path, string $queue): array
    {
        $this->format = json_decode(file_get_contents($path), true, flags: JSON_THROW_ON_ERROR);
        foreach ($this->format['queues'] as $name => $arguments) {
            self::observer()->declareQueue($name, TypedTable::import($arguments));
        }
        $copies = array_filter($this->format['copies'], fn (array $copy) => $copy['queue'] === $queue);
        self::assertNotEmpty($copies);
        self::observer()->publish($queue, array_map(fn (array $copy) => new AMQPMessage(
            $copy['body'],
            $copy['properties'] + ['application_headers' => TypedTable::import($copy['headers'])],
        ), $copies));
        return $copies;
    }

    private function work(string $loop, callable $handler, int $deliveries): void
    {
        $options = ['retry' => [1, 1], 'limit' => $deliveries];
        if ($loop === 'consume') {
            $this->consume('orders', $handler, ...$options);
        } else {
            (new Dispatcher($this->vb))
                ->on('order.*', fn (Delivery $delivery) => $handler($this->handled[] = $delivery))
                ->listen('orders', ...$options + $this->defaultOptions());
        }
    }

    private function queueArguments(): array
    {
        return array_map(self::broker()->admin()->queueArguments(...), array_keys($this->format['queues']));
    }

    /** @param list<int> $attempts At which each copy should have been handled. */
    private function assertHandledAsFirstPublished(array $copies, array $attempts): void
    {
        [$expected, $actual] = [[], []];
        foreach ($copies as $copy) {
            $expected[$copy['body']] = array_fill_keys($attempts, $copy['handler_saw']);
        }
        foreach ($this->handled as $delivery) {
            $actual[$delivery->body][$delivery->attempt] = [
                'exchange' => $delivery->exchange,
                'routing_key' => $delivery->routing_key,
                'properties' => json_decode(json_encode($delivery->properties), true),
            ];
        }
        self::assertEquals($expected, $actual);
    }
}
