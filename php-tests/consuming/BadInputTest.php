<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Consuming;

use VorpalBunny\Delivery;
use VorpalBunny\Dispatcher;
use VorpalBunny\Subscription;

final class BadInputTest extends ConsumingTestCase
{
    private const BAD_VALUE = \InvalidArgumentException::class;

    public static function loopOptions(): iterable
    {
        $cases = [
            self::BAD_VALUE => [
                'prefetch' => [-1, 65_536],
                'retry' => [[-1], [NAN], [INF], [1e15]],
                'limit' => [-1],
                'seconds' => [-0.5, NAN],
            ],
            \TypeError::class => [
                'prefetch' => ['5'],
                'retry' => [5, ['soon'], [[1]], [null]],
                'limit' => [1.5],
                'seconds' => ['1'],
                'on_error' => ['no_such_function'],
                'on_tick' => [[new \stdClass(), 'missing']],
            ],
        ];
        foreach ($cases as $class => $options) {
            foreach ($options as $name => $values) {
                foreach ($values as $index => $value) {
                    yield "$class, $name $index" => [$class, $name, $value];
                }
            }
        }
    }

    /** @dataProvider loopOptions */
    public function testABadOptionIsNamedBeforeAnyMessageIsTaken(string $class, string $name, mixed $value): void
    {
        $queue = $this->queueOf(['job']);
        $options = [$name => $value] + ['seconds' => 0.1, 'limit' => 1];
        $events = (new Dispatcher($this->vb, ''))->on('#', fn () => null);

        self::assertThrows($class, fn () => $this->consume($queue, ...$options), $name);
        self::assertThrows($class, fn () => $events->listen($queue, ...$options), $name);
        self::assertFalse(self::observer()->only($queue)->isRedelivered());
    }

    public static function calls(): array
    {
        $long = str_repeat('n', 256);
        $recursive = [];
        $recursive[] = &$recursive;
        $events = fn (\VorpalBunny $vb) => new Dispatcher($vb);
        return [
            [self::BAD_VALUE, 'queue', fn ($vb) => $vb->subscribe($long)],
            [self::BAD_VALUE, 'prefetch', fn ($vb) => $vb->subscribe(prefetch: -1)],
            [self::BAD_VALUE, 'prefetch', fn ($vb) => $vb->subscribe(prefetch: 65_536)],
            [self::BAD_VALUE, 'arguments', fn ($vb) => $vb->subscribe(arguments: ['x' => $recursive])],
            [self::BAD_VALUE, 'timeout', fn ($vb) => $vb->subscribe()->next(-1)],
            [self::BAD_VALUE, 'timeout', fn ($vb) => $vb->subscribe()->next(NAN)],
            [\TypeError::class, 'timeout', fn ($vb) => $vb->subscribe()->next('1')],
            [self::BAD_VALUE, 'exchange', fn ($vb) => $vb->subscribe()->bind($long)],
            [self::BAD_VALUE, 'routing key', fn ($vb) => $vb->subscribe()->bind('amq.direct', $long)],
            [self::BAD_VALUE, 'queue', fn ($vb) => $vb->consume('', 'is_object', seconds: 0.1)],
            // No room is left for the names of its wait and dead queues.
            [self::BAD_VALUE, 'queue', fn ($vb) => $vb->consume(str_repeat('n', 255), 'is_object')],
            [\TypeError::class, 'handler', fn ($vb) => $vb->consume('queue', 'no_such_function')],
            [self::BAD_VALUE, 'queue', fn ($vb) => $vb->replayDeadLetters(str_repeat('n', 255))],
            [self::BAD_VALUE, 'limit', fn ($vb) => $vb->replayDeadLetters('queue', -1)],
            [self::BAD_VALUE, 'attempt', fn () => new Delivery(attempt: 0)],
            [self::BAD_VALUE, 'colour', fn () => new Delivery(properties: ['colour' => 'red'])],
            [\TypeError::class, 'body', fn () => new Delivery([])],
            [\TypeError::class, 'requeue', fn () => (new Delivery())->reject('no')],
            [\TypeError::class, 'bunny', fn () => new Dispatcher(new \stdClass())],
            [self::BAD_VALUE, 'exchange', fn ($vb) => new Dispatcher($vb, $long)],
            [self::BAD_VALUE, 'line break', fn ($vb) => new Dispatcher($vb, "events\n")],
            [self::BAD_VALUE, 'line break', fn ($vb) => $events($vb)->declare("jobs\r")],
            [self::BAD_VALUE, 'line break', fn ($vb) => $vb->consume("jobs\r\n", 'is_object')],
            [self::BAD_VALUE, 'event', fn ($vb) => $events($vb)->dispatch($long)],
            [self::BAD_VALUE, 'payload', fn ($vb) => $events($vb)->dispatch('event', ["\xff"])],
            [self::BAD_VALUE, 'payload', fn ($vb) => $events($vb)->dispatch('event', NAN)],
            [self::BAD_VALUE, 'payload', fn ($vb) => $events($vb)->dispatch('event', $recursive)],
            [self::BAD_VALUE, 'colour', fn ($vb) => $events($vb)->dispatch('event', '', ['colour' => 'red'])],
            [self::BAD_VALUE, 'pattern', fn ($vb) => $events($vb)->on($long, 'is_object')],
            [\TypeError::class, 'listener', fn ($vb) => $events($vb)->on('#', 'no_such_function')],
            [\TypeError::class, 'delivery', fn ($vb) => $events($vb)->handle(new \stdClass())],
            [self::BAD_VALUE, 'queue', fn ($vb) => $events($vb)->on('#', 'is_object')->declare('')],
        ];
    }

    /** @dataProvider calls */
    public function testABadArgumentIsNamed(string $class, string $name, callable $call): void
    {
        self::assertThrows($class, fn () => $call($this->vb), $name);
    }

    public function testExtremeButValidValuesWork(): void
    {
        $queue = $this->queueOf(['a', 'b', 'c']);

        self::assertSame(0, $this->consume($queue, limit: 0));
        self::assertSame(0, $this->consume($queue, seconds: 0));
        self::assertSame(1, $this->consume($queue, fn () => $this->vb->stop(), limit: PHP_INT_MAX, seconds: 1e18));
        self::assertSame('b', $this->vb->subscribe($queue, 65_535)->next(INF)->body);
    }

    public function testArgumentsAreCoercedWithoutStrictTypes(): void
    {
        $worker = self::worker($this->queueOf(['a', 'b']), <<<'PHP'
            echo $vb->consume($queue, 'is_object', prefetch: '1', limit: '1', seconds: '15');
            echo $vb->subscribe($queue, '1')->next('15')->body, (new VorpalBunny\Delivery(42))->body;
            PHP);

        self::assertEndsCleanly($worker);
        self::assertSame('1b42', $worker->output());
    }

    public function testObjectsMadeByOtherMeansNeverCrash(): void
    {
        $worker = self::worker($this->queueOf(['a']), <<<'PHP'
            $subscription = $vb->subscribe($queue);
            foreach ([$subscription, $subscription->next(15), new VorpalBunny\Dispatcher($vb)] as $object) {
                $means = [
                    fn () => clone $object,
                    fn () => unserialize(serialize($object)),
                    fn () => (new ReflectionClass($object))->newInstanceWithoutConstructor(),
                    fn () => new ($object::class)(),
                ];
                foreach ($means as $make) {
                    foreach (['close', 'json', 'settlement', 'ack', 'declare'] as $method) {
                        try {
                            print_r($made = $make(), true);
                            $made->$method(...($method === 'declare' ? [$queue] : []));
                        } catch (Throwable) {
                        }
                    }
                }
            }
            echo 'alive';
            PHP);

        self::assertEndsCleanly($worker);
        self::assertSame('alive', $worker->output());
    }

    public function testApplicationsCanMockThem(): void
    {
        $subscription = $this->createConfiguredMock(Subscription::class, ['next' => new Delivery('faked')]);
        $events = $this->createMock(Dispatcher::class);
        $events->expects(self::once())->method('dispatch')->with('faked');

        $events->dispatch($subscription->next()->body);
    }
}
