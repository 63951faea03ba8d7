<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Testing;

use VorpalBunny\{Delivery, Dispatcher, FlushException, NackException, Publisher, RefusedException};
use VorpalBunny\{UnavailableException, UnconfirmedException, UnroutableException};
use VorpalBunny\Testing\{InMemoryPublisher, Message};
use VorpalBunny\Tests\Rig\BrokerTestCase;

/** Where it can, a test does the same to the real publisher and compares. */
final class InMemoryPublisherTest extends BrokerTestCase
{
    private InMemoryPublisher $fake;

    protected function setUp(): void
    {
        parent::setUp();
        $this->fake = new InMemoryPublisher();
    }

    public function testItRecordsAMessageAsGiven(): void
    {
        $properties = ['delay' => new \DateInterval('PT30M'), 'headers' => ['tenant' => 'north']];

        self::assertTrue($this->fake->publish('orders', 'order.paid', '{"id":7}', $properties, mandatory: false));

        [$message] = $this->fake->published();
        self::assertSame(
            ['orders', 'order.paid', ['id' => 7], $properties, false],
            [$message->exchange, $message->routing_key, $message->json(), $message->properties, $message->mandatory],
        );
    }

    public function testItsDeliveryIsWhatAHandlerGets(): void
    {
        $queue = $this->queue();
        $properties = ['Type' => 'job', 'message_id' => 'm-1', 'timestamp' => 5, 'headers' => ['tags' => ['gift']]];
        ($bunny = new \VorpalBunny(self::url()))->publish('', $queue, 'body', $properties);
        $this->fake->publish('', $queue, 'body', $properties + ['Delay' => 0]);

        $real = ($subscription = $bunny->subscribe($queue))->next(15);

        $fields = fn (object $delivery) => array_diff_key(get_object_vars($delivery), ['queue' => true]);
        self::assertEquals($fields($real), $fields($this->fake->published()[0]->delivery()));
    }

    public function testDeferredMessagesAndTheirFailuresGoAsTheRealOnesDo(): void
    {
        $queue = $this->queue();
        $this->fake->fail(UnroutableException::class, when: fn (Message $sent) => $sent->routing_key !== $queue);
        $story = function (Publisher $publisher) use ($queue): array {
            $publisher->publishDeferred('', $queue, 'first');
            $publisher->publishDeferred('', 'nowhere', 'lost', ['message_id' => 'm-1', 'timestamp' => 5]);
            $publisher->publish('', $queue, 'second');
            $publisher->publishDeferred('', $queue, 'third');
            $publisher->publishDeferred('', 'nowhere', 'lost too', ['message_id' => 'm-2', 'timestamp' => 6]);
            $thrown = self::assertThrows(FlushException::class, $publisher->flush(...), '2 of the deferred');
            $plain = fn (array $failure) =>
                ['exception' => [$failure['exception']::class, $failure['exception']->getCode()]] + $failure;
            $publisher->publishDeferred('', $queue, 'fourth');
            return [array_map($plain, $thrown->failures), $publisher->flush(), $publisher->flush()];
        };

        self::assertEquals($story(new \VorpalBunny(self::url())), $story($this->fake));
        self::assertQueueHolds(array_column($this->fake->published(), 'body'), $queue);
    }

    public function testADeferredMessageIsNotPublishedBeforeItIsSent(): void
    {
        $this->fake->publishDeferred('', 'jobs', 'later');

        self::assertSame([[], ['later']], [$this->fake->published(), array_column($this->fake->deferred(), 'body')]);
        self::assertSame(1, $this->fake->flush());
        self::assertSame([['later'], []], [array_column($this->fake->published(), 'body'), $this->fake->deferred()]);
    }

    public function testAFailureCanBePublishedAgainUnderItsIdAndWithItsDelay(): void
    {
        $this->fake->fail(UnconfirmedException::class, times: 1);
        $this->fake->publishDeferred('', 'jobs', 'job', ['delay' => 1.5]);
        [$failed] = self::assertThrows(FlushException::class, $this->fake->flush(...))->failures;

        $this->fake->publish($failed['exchange'], $failed['routing_key'], $failed['message'], $failed['properties']);

        [$message] = $this->fake->published();
        self::assertSame($failed['exception']->message_id, $message->message_id);
        self::assertSame(1.5, $message->properties['delay']);
    }

    public function testItFailsAsToldUntilItRecovers(): void
    {
        $publish = fn () => $this->fake->publish('', 'jobs', 'job');
        $this->fake->fail(RefusedException::class, times: 1, code: 403);
        $this->fake->fail(NackException::class, times: 2);
        $this->fake->fail();

        self::assertSame(403, self::assertThrows(RefusedException::class, $publish, 'jobs')->getCode());
        foreach ([NackException::class, NackException::class, UnavailableException::class] as $class) {
            self::assertThrows($class, $publish);
        }
        self::assertSame([], $this->fake->published());
        $this->fake->recover();
        self::assertTrue($publish());
    }

    public function testOnlyAMandatoryMessageIsUnroutable(): void
    {
        $this->fake->fail(UnroutableException::class, times: 1);

        self::assertTrue($this->fake->publish('', 'nowhere', '', mandatory: false));
        self::assertThrows(UnroutableException::class, fn () => $this->fake->publish('', 'nowhere', ''));
    }

    public function testADispatcherPublishesThroughItAndCanHandleWhatWasSent(): void
    {
        $heard = new \ArrayObject();
        $events = (new Dispatcher($this->fake))->on('order.*', fn (Delivery $event) => $heard[] = $event->json());

        $events->dispatch('order.paid', ['id' => 7], ['delay' => 1800]);

        [$message] = $this->fake->published();
        self::assertSame(['events', 'order.paid'], [$message->exchange, $message->routing_key]);
        self::assertEquals(['delay' => 1800, 'content_type' => 'application/json'], $message->properties);
        $events->handle($message->delivery());
        self::assertSame([['id' => 7]], $heard->getArrayCopy());
    }

    /** A Dispatcher answers a 404 by declaring its exchange, which only a VorpalBunny can do. */
    public function testADispatcherPassesOnItsFailure(): void
    {
        $this->fake->fail(RefusedException::class, code: 404);

        self::assertThrows(RefusedException::class, fn () => (new Dispatcher($this->fake))->dispatch('order.paid'));
    }

    public static function badArguments(): array
    {
        return [
            'a typo' => [\InvalidArgumentException::class, ['properties' => ['prioirty' => 1]]],
            'a wrong type' => [\TypeError::class, ['properties' => ['priority' => 'high']]],
            'a bad value' => [\InvalidArgumentException::class, ['properties' => ['delivery_mode' => 3]]],
            'immediate' => [\InvalidArgumentException::class, ['immediate' => true]],
        ];
    }

    /** @dataProvider badArguments */
    public function testItRefusesWhatTheRealOneRefuses(string $class, array $arguments): void
    {
        $arguments += ['exchange' => '', 'routing_key' => 'jobs', 'message' => ''];
        foreach ([new \VorpalBunny(self::url()), $this->fake] as $publisher) {
            self::assertThrows($class, fn () => $publisher->publish(...$arguments));
        }
        self::assertSame([], $this->fake->published());
    }

    public function testAFailureThatNoPublishCanHaveIsRefused(): void
    {
        foreach ([\RuntimeException::class, FlushException::class, 'Typo'] as $class) {
            self::assertThrows(\InvalidArgumentException::class, fn () => $this->fake->fail($class), $class);
        }
        self::assertThrows(\InvalidArgumentException::class, fn () => $this->fake->fail(times: -1), 'negative');
    }
}
