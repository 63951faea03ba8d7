<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Deferred;

use VorpalBunny;
use VorpalBunny\{FlushException, NackException, RefusedException, UnroutableException};
use VorpalBunny\Tests\Rig\{Broker, BrokerTestCase, Observer, Proxy, Route};

final class FlushTest extends BrokerTestCase
{
    /** @dataProvider routes */
    public function testFlushCountsThisObjectsMessagesSinceTheLastOne(Route $route): void
    {
        $mine = new VorpalBunny(self::url($route));
        $other = new VorpalBunny(self::url($route));
        $queue = $this->queue();
        self::assertSame(0, $mine->flush());

        $mine->publishDeferred('', $queue, 'a');
        $other->publishDeferred('', $queue, 'b');
        $other->publishDeferred('no-such', '', 'not mine');
        $mine->publishDeferred('', $queue, 'c');

        self::assertSame([2, 0], [$mine->flush(), $mine->flush()]);
        self::assertSame([1 => RefusedException::class], self::causes(self::failures($other)));
        self::assertQueueHolds(['a', 'b', 'c'], $queue);
    }

    /** @dataProvider routes */
    public function testOrderIsKeptAgainstPublishWhichReportsOnlyItsOwnFailure(Route $route): void
    {
        [$bunny, $queue] = [new VorpalBunny(self::url($route)), $this->queue()];

        foreach ($bodies = self::numbers(0, 199) as $index => $body) {
            $index % 50 === 49 ? $bunny->publish('', $queue, $body) : $bunny->publishDeferred('', $queue, $body);
            $index === 48 && $bunny->publishDeferred('no-such', '', 'x');
        }

        self::assertQueueHolds($bodies, $queue);
        self::assertSame([49 => RefusedException::class], self::causes(self::failures($bunny)));
    }

    /** @dataProvider routes */
    public function testAMessageIsTakenAsItWasWhenDeferred(Route $route): void
    {
        $bunny = new VorpalBunny(self::url($route));
        $queue = $this->queue();
        $body = str_repeat("\xFF", 9);
        $value = 1;

        $bunny->publishDeferred('', $queue, $body, ['headers' => ['value' => &$value]]);
        [$body[0], $value] = ['x', 2];
        $bunny->flush();

        $message = self::observer()->only($queue);
        self::assertSame([str_repeat("\xFF", 9), ['value' => 1]], [$message->getBody(), Observer::headers($message)]);
    }

    public static function messageIds(): iterable
    {
        return self::onEachRoute(['own ids' => [[]], 'one id' => [['message_id' => 'shared']]]);
    }

    /** @dataProvider messageIds */
    public function testFlushNamesExactlyTheTwoBadOnesAmong300(Route $route, array $id): void
    {
        $bunny = new VorpalBunny(self::url($route));
        $queue = $this->queue();
        $exchange = self::name('late');
        $key = $this->queueName();
        $properties = ['type' => 'row', 'headers' => ['list' => [1, 2.5, "\xFF"]]] + $id;
        $bad = [140 => [$exchange, $key], 160 => ['', $key]];
        foreach ($bodies = self::numbers(0, 299) as $index => $body) {
            $bunny->publishDeferred(...$bad[$index] ?? ['', $queue], message: $body, properties: $properties);
        }

        $failures = self::failures($bunny);

        self::assertSame([140 => RefusedException::class, 160 => UnroutableException::class], self::causes($failures));
        self::assertQueueHolds(array_values(array_diff_key($bodies, $bad)), $queue);

        $bunny->declareExchange($exchange);
        $bunny->declareQueue($key);
        $bunny->bindQueue($key, $exchange, $key);
        foreach ($failures as $failure) {
            $bunny->publish($failure['exchange'], $failure['routing_key'], $failure['message'], $failure['properties']);
            $resent = self::observer()->only($key);
            self::assertSame([$bodies[$failure['index']], 'row'], [$resent->getBody(), $resent->get('type')]);
            self::assertSame($properties['headers'], Observer::headers($resent));
            self::assertSame($failure['properties']['message_id'], $resent->get('message_id'));
        }
    }

    /** @dataProvider routes */
    public function testAReturnIsMatchedAmongMessagesThatDifferOnlyInAHeader(Route $route): void
    {
        $bunny = new VorpalBunny(self::url($route));
        $bunny->bindQueue($queue = $this->queue(), 'amq.match', arguments: ['to' => $queue]);

        foreach ([$queue, $queue, $queue, 'nobody', $queue, 'nobody', $queue] as $to) {
            $properties = ['message_id' => 'shared', 'timestamp' => 1, 'headers' => ['to' => $to]];
            $bunny->publishDeferred('amq.match', '', 'same', $properties);
        }

        self::assertSame([3, 5], array_column(self::failures($bunny), 'index'));
        self::assertSame(5, self::observer()->count($queue));
    }

    /** @dataProvider routes */
    public function testNoErrorThatClosesTheChannelTouchesAnotherMessage(Route $route): void
    {
        self::broker()->admin()->permit($user = self::user(), write: '^amq\.default$');
        [$bunny, $queue] = [new VorpalBunny(self::url($route, $user), call_timeout: 30), $this->queue()];
        $bad = [
            0 => ['amq.topic', '', 'forbidden'],
            30 => ['amq.topic', '', 'forbidden again'],
            31 => ['', $queue, 'foreign', ['user_id' => 'somebody']],
            60 => ['', $queue, str_repeat('x', Broker::MAX_MESSAGE_SIZE + 1)],
            99 => ['', $queue, 'foreign again', ['user_id' => 'somebody']],
        ];
        foreach ($bodies = self::numbers(0, 99) as $index => $body) {
            $bunny->publishDeferred(...$bad[$index] ?? ['', $queue, $body, ['user_id' => $user]]);
        }

        $codes = array_map(
            fn ($cause) => $cause->getCode(),
            array_column(self::failures($bunny), 'exception', 'index'),
        );

        self::assertSame([0 => 403, 30 => 403, 31 => 406, 60 => 406, 99 => 406], $codes);
        self::assertQueueHolds(array_values(array_diff_key($bodies, $bad)), $queue);
    }

    /** @dataProvider routes */
    public function testAMessageWhoseRefusalTheBrokerCannotWordFailsAlone(Route $route): void
    {
        [$bunny, $queue] = [new VorpalBunny(self::url($route, self::user())), $this->queue()];

        // The reason is too long. RabbitMQ 3 cuts it in mid-character, and 4 ends the connection.
        foreach ($shifts = ['', 'a', 'ab'] as $shift) {
            $bunny->publishDeferred($shift . str_repeat('€', 84), '', 'x');
            $bunny->publishDeferred('', $queue, $shift);
        }

        self::assertSame([0, 2, 4], array_column(self::failures($bunny), 'index'));
        self::assertQueueHolds($shifts, $queue);
    }

    /** @dataProvider routes */
    public function testAMessageThatMakesTheBrokerEndTheConnectionFailsNoOther(Route $route): void
    {
        [$bunny, $queue] = [new VorpalBunny(self::url($route, self::user())), $this->queue()];
        // RabbitMQ 3 has an internal error over the first, and 4 over the second.
        $poison = [
            20 => ['', 'amq.rabbitmq.reply-to.g1hA.abc', 'x', 'mandatory' => false],
            40 => ['', $this->queue(['x-queue-type' => 'stream']), 'x', ['headers' => ['x-stream-filter-value' => 42]]],
        ];

        foreach ($bodies = self::numbers(0, 59) as $index => $body) {
            $bunny->publishDeferred(...$poison[$index] ?? ['', $queue, $body]);
        }

        self::assertContains(array_column(self::failures($bunny), 'index'), [[20], [40]]);
        $arrived = array_unique(self::observer()->bodies($queue));
        self::assertSame(array_values(array_diff_key($bodies, $poison)), array_values($arrived));
    }

    /** @dataProvider routes */
    public function testAnExchangeDeletedInMidSessionLosesNoOtherMessage(Route $route): void
    {
        [$bunny, $queue] = [new VorpalBunny(self::url($route)), $this->queue()];
        $bunny->declareExchange($exchange = self::name('exchange'));
        $bunny->publish($exchange, '', 'x', mandatory: false);
        self::observer()->onChannel(fn ($channel) => $channel->exchange_delete($exchange));

        foreach ($bodies = self::numbers(0, 99) as $index => $body) {
            $bunny->publishDeferred($index === 50 ? $exchange : '', $queue, $body);
        }

        self::assertSame([50 => RefusedException::class], self::causes(self::failures($bunny)));
        unset($bodies[50]);
        self::assertSame(array_values($bodies), array_values(array_unique(self::observer()->bodies($queue))));
    }

    /** @dataProvider routes */
    public function testIndexesCountFromThePreviousFlush(Route $route): void
    {
        $bunny = new VorpalBunny(self::url($route));
        $full = $this->queue(['x-max-length' => 0, 'x-overflow' => 'reject-publish']);

        foreach ([1, 2] as $round) {
            $bunny->publishDeferred('', 'unbound', 'dropped', mandatory: false);
            $bunny->publishDeferred('', $full, "round $round");
            self::assertSame([1 => NackException::class], self::causes(self::failures($bunny)));
        }

        self::assertSame(0, $bunny->flush());
    }

    /** @dataProvider routes */
    public function testMessagesOnALostConnectionAreSentAgainInOrder(Route $route): void
    {
        [$proxy, $queue] = [new Proxy(self::port($route)), $this->queue()];
        $bunny = new VorpalBunny(self::url($route, via: $proxy));
        $proxy->at(Proxy::UP, 'id-500', Proxy::RESET);

        foreach ($bodies = self::numbers(0, 999) as $body) {
            $bunny->publishDeferred('', $queue, $body, ['message_id' => "id-$body"]);
        }

        self::assertSame([1000, 1], [$bunny->flush(), $proxy->triggered()]);
        self::assertSame($bodies, array_values(array_unique(self::observer()->bodies($queue))));
    }

    /** @dataProvider routes */
    public function testAMessageThatArrivedIsNotReportedAsRefusedForItsSecondCopy(Route $route): void
    {
        $bunny = new VorpalBunny(self::url($route, self::user()), call_timeout: 10);
        $queue = $this->queue(['x-queue-type' => 'quorum', 'x-max-length' => 3, 'x-overflow' => 'reject-publish']);
        $bunny->declareExchange($exchange = self::name('exchange'));
        array_map(fn (string $proven) => $bunny->publish($proven, '', 'x', mandatory: false), ['', $exchange]);
        self::observer()->onChannel(fn ($channel) => $channel->exchange_delete($exchange));

        array_map(fn (string $body) => $bunny->publishDeferred('', $queue, $body), self::numbers(1, 4));
        $bunny->publishDeferred($exchange, '', 'closes the channel');

        $causes = array_column(self::failures($bunny), 'exception', 'message');
        $refused = array_keys(array_filter($causes, fn ($cause) => $cause instanceof RefusedException));
        self::assertContains('closes the channel', $refused);
        self::assertSame([], array_intersect($refused, self::observer()->bodies($queue)));
    }

    /** @return list<string> */
    private static function numbers(int $first, int $last): array
    {
        return array_map(strval(...), range($first, $last));
    }

    private static function failures(VorpalBunny $bunny): array
    {
        return self::assertThrows(FlushException::class, $bunny->flush(...))->failures;
    }

    /** @return array<int, class-string> By index. */
    private static function causes(array $failures): array
    {
        return array_map(get_class(...), array_column($failures, 'exception', 'index'));
    }
}
