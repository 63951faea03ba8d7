<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Consuming;

use VorpalBunny\Delivery;
use VorpalBunny\Dispatcher;
use VorpalBunny\Tests\Rig\Observer;
use VorpalBunny\Tests\Rig\Php;
use VorpalBunny\Tests\Rig\Route;
use VorpalBunny\UnroutableException;

final class DispatcherTest extends ConsumingTestCase
{
    private string $exchange;
    private Dispatcher $events;

    protected function setUp(): void
    {
        parent::setUp();
        $this->events = new Dispatcher($this->vb, $this->exchange = self::name('events'));
    }

    public function testAnEventReachesItsListener(): void
    {
        $events = (new Dispatcher($this->vb))->on('kernel.*', $this->record(...));
        $events->declare($queue = $this->workQueueName());
        $events->dispatch('kernel.error', ['code' => 500]);

        self::assertSame(1, $events->listen($queue, limit: 1, seconds: self::PATIENCE));
        self::assertSame(['events', 'kernel.error'], [$this->handled[0]->exchange, $this->handled[0]->routing_key]);
        self::assertSame(['code' => 500], $this->handled[0]->json());
        self::assertLeft([], $queue);
    }

    /** @dataProvider routes */
    public function testAStringIsSentAsItIsAndAnythingElseAsJson(Route $route): void
    {
        $events = new Dispatcher(new \VorpalBunny(self::url($route)), $this->exchange);
        $events->on('#', $this->record(...))->declare($queue = $this->workQueueName());
        $serializable = new class implements \JsonSerializable {
            public function jsonSerialize(): array
            {
                return ['own' => 'form'];
            }
        };
        $sent = function (mixed ...$arguments) use ($events, $queue): array {
            $events->dispatch('event', ...$arguments);
            $message = self::observer()->only($queue);
            return [$message->getBody(), $message->get_properties()['content_type'] ?? null];
        };

        self::assertSame([['', null], ["\xff{", null]], [$sent(), $sent("\xff{")]);
        foreach ([['a' => [1, 2.5, 'é/']], 7, null, false, $serializable] as $payload) {
            [$body, $type] = $sent($payload);
            self::assertSame([json_encode($payload), 'application/json'], [json_encode(json_decode($body)), $type]);
        }
        self::assertSame(['[]', 'application/ld+json'], $sent([], ['content_type' => 'application/ld+json']));
    }

    /** @dataProvider routes */
    public function testItDeclaresADurableTopicExchangeWheneverItIsMissing(Route $route): void
    {
        $events = new Dispatcher(new \VorpalBunny(self::url($route)), $this->exchange);
        foreach (['never declared', 'deleted'] as $state) {
            $events->dispatch('unheard', mandatory: false);

            self::observer()->bind($queue = $this->queue(), $this->exchange, 'heard.*');
            self::observer()->declareExchange($this->exchange, 'topic');
            $events->dispatch('heard.now', $state, ['headers' => ['tenant' => 7]]);
            self::assertSame(['tenant' => 7], Observer::headers(self::observer()->only($queue)));
            self::observer()->onChannel(fn ($channel) => $channel->exchange_delete($this->exchange));
        }
    }

    public function testDispatchingNeedsNoPermissionToDeclare(): void
    {
        $this->events->on('#', $this->record(...))->declare($queue = $this->workQueueName());
        self::broker()->admin()->permit($user = self::user(), configure: '^$');

        (new Dispatcher(new \VorpalBunny(self::url(user: $user)), $this->exchange))->dispatch('event', 'sent');

        self::assertQueueHolds(['sent'], $queue);
    }

    public function testTheDocumentedPermissionsAreEnoughToListenRetryAndReplay(): void
    {
        [$queue, $user] = [$this->workQueueName(), self::user()];
        $only = fn (string ...$names) => '^(' . implode('|', $names) . ')$';
        self::broker()->admin()->permit(
            $user,
            configure: $only("$queue.dead", "$queue.wait.*", $queue, $this->exchange),
            write: $only('amq.default', $queue),
            read: $only($queue, "$queue.wait.*", "$queue.dead", $this->exchange),
        );
        $worker = new \VorpalBunny(self::url(user: $user));
        $events = (new Dispatcher($worker, $this->exchange))->on('#', self::throwing(new \RuntimeException()));
        $events->declare($queue);
        $this->events->dispatch('event', 'fails twice');

        self::assertSame(2, $events->listen($queue, ...['limit' => 2] + $this->defaultOptions()));
        self::assertSame(1, $worker->replayDeadLetters($queue));
    }

    public function testAnEventThatNobodySubscribesToThrows(): void
    {
        self::assertThrows(UnroutableException::class, fn () => $this->events->dispatch('no.one'), 'no.one');
    }

    public function testHandleRunsMatchingListenersInTheOrderGiven(): void
    {
        $ran = new \ArrayObject();
        foreach (['a.*', '#', 'b', 'a.b', 'a.*', '*.b.#'] as $index => $pattern) {
            self::assertSame($this->events, $this->events->on($pattern, fn () => $ran[] = $index));
        }
        $this->events->handle($delivery = new Delivery(routing_key: 'a.b'));

        self::assertSame([0, 1, 3, 4, 5], $ran->getArrayCopy());
        self::assertNull($delivery->settlement());
    }

    public function testHandleNeedsNoBrokerAndThrowsWhatItMeets(): void
    {
        $events = (new Dispatcher(new \VorpalBunny('amqp://127.0.0.1:1')))
            ->on('fails', self::throwing(new \RangeException()))
            ->on('fails', $this->record(...));

        self::assertThrows(\RangeException::class, fn () => $events->handle(new Delivery('', 'fails')));
        self::assertThrows(\DomainException::class, fn () => $events->handle(new Delivery('', 'un.known')), 'un.known');
        self::assertSame([], $this->handled);
    }

    public function testAListenerMayAddListeners(): void
    {
        $this->events->on('first', function (): void {
            array_map(fn (int $n) => $this->events->on("later.$n", $this->record(...)), range(1, 100));
            $this->events->handle(new Delivery('nested', 'later.100'));
        });
        $this->events->handle(new Delivery('', 'first'));

        self::assertSame(['nested'], $this->handled('body'));
    }

    public function testAListenerThatHoldsItsDispatcherIsCollected(): void
    {
        $events = new Dispatcher($this->vb);
        $events->on('#', fn () => $events);
        $weak = \WeakReference::create($events);
        unset($events);
        gc_collect_cycles();

        self::assertNull($weak->get());
    }

    public function testAListenersDestructorCannotReviveItsDispatcher(): void
    {
        $revived = Php::evaluate(<<<'PHP'
            $events = new VorpalBunny\Dispatcher(new VorpalBunny());
            $events->on('#', new class (WeakReference::create($events)) {
                public function __construct(private WeakReference $events) {}
                public function __invoke() {}
                public function __destruct() { $GLOBALS['revived'] = get_debug_type($this->events->get()); }
            });
            unset($events);
            return $GLOBALS['revived'];
            PHP);

        self::assertSame('null', $revived);
    }

    public function testListenDeclaresThroughASubclass(): void
    {
        $events = new class ($this->vb, '') extends Dispatcher {
            public function declare(string $queue): void
            {
                throw new \RangeException($queue);
            }
        };

        self::assertThrows(\RangeException::class, fn () => $events->listen('jobs', seconds: 0.1), 'jobs');
    }

    public function testARetryRerunsEveryListener(): void
    {
        $this->events->on('order.*', $this->record(...))->on('#', self::throwing(new \RuntimeException()));
        $this->events->declare($queue = $this->workQueueName());
        $this->events->dispatch('order.paid', 'event');

        self::assertSame(2, $this->listen($queue, limit: 2));
        self::assertSame([1, 2], $this->handled('attempt'));
        self::assertDead(['event'], $queue);
    }

    public function testAnEventFromAnOlderBindingIsRetriedForANewerWorker(): void
    {
        $other = (new Dispatcher($this->vb, $this->exchange))->on('unknown', $this->record(...));
        $other->declare($queue = $this->workQueueName());
        $this->events->on('known', $this->record(...))->declare($queue);
        $this->events->dispatch('unknown', 'event');

        $this->listen($queue, limit: 2);

        self::assertSame(['DomainException', 'DomainException'], array_map(get_class(...), $this->reported));
        $headers = Observer::headers(self::observer()->only("$queue.dead"));
        self::assertSame([2, 'DomainException'], [$headers['x-vorpal-attempts'], $headers['x-vorpal-exception']]);
    }

    public function testAListenersOwnDomainExceptionIsABug(): void
    {
        $this->events->on('#', self::throwing(new \DomainException()))->declare($queue = $this->workQueueName());
        $this->events->dispatch('any', 'event');

        $this->listen($queue, limit: 1);

        self::assertDead(['event'], $queue);
    }

    public function testListenDeclaresAQuorumQueueThatDeadLettersSafely(): void
    {
        $this->events->on('a.*', $this->record(...))->on('b', $this->record(...));
        self::assertSame(0, $this->listen($queue = $this->workQueueName(), seconds: 0.1));
        array_map(fn (string $event) => $this->events->dispatch($event, $event, mandatory: false), ['a.x', 'c', 'b']);

        self::assertEquals(self::QUORUM + [
            'x-delivery-limit' => 10,
            'x-dead-letter-exchange' => '',
            'x-dead-letter-routing-key' => "$queue.dead",
            'x-dead-letter-strategy' => 'at-least-once',
            'x-overflow' => 'reject-publish',
        ], self::broker()->admin()->queueArguments($queue));
        self::assertSame(0, self::observer()->count("$queue.dead"));
        self::assertLeft(['a.x', 'b'], $queue);
    }

    public function testListenAcceptsAQueueWithOtherArguments(): void
    {
        $queue = $this->queueOf([], ['x-max-priority' => 5]);
        $this->events->on('event', fn () => $this->vb->stop());
        $tick = fn () => $this->events->dispatch('event');

        self::assertSame(1, $this->listen($queue, prefetch: 1, on_tick: $tick));
        self::assertSame(5, self::broker()->admin()->queueArguments($queue)['x-max-priority']);
    }

    public function testWithoutAnExchangeAnEventGoesToTheQueueOfItsName(): void
    {
        $this->events = (new Dispatcher($this->vb, ''))->on($queue = $this->workQueueName(), $this->record(...));
        self::assertThrows(UnroutableException::class, fn () => $this->events->dispatch($queue));
        $this->events->declare($queue);
        $this->events->dispatch($queue, 'direct');

        $this->listen($queue, limit: 1);

        self::assertSame(['direct'], $this->handled('body'));
    }

    private function record(Delivery $delivery): void
    {
        $this->handled[] = $delivery;
    }

    private function listen(string $queue, mixed ...$options): int
    {
        return $this->events->listen($queue, ...$options + $this->defaultOptions());
    }
}
