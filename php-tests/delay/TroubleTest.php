<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Delay;

use VorpalBunny;
use VorpalBunny\{Dispatcher, FlushException, RefusedException, UnroutableException};
use VorpalBunny\Tests\Rig\{Php, Plugin, Process, Proxy, Route, Wait};

/** Bad input, missing permissions, and parts that are missing, deleted or full. */
final class TroubleTest extends DelayTestCase
{
    private const SOON = ['delay' => 0.125];

    public static function badDelays(): array
    {
        $backwards = (new \DateTime('tomorrow'))->diff(new \DateTime('today'));
        return [
            'negative' => [-1, 'negative'],
            'a negative interval' => [$backwards, 'negative'],
            'endless' => [INF, 'finite'],
            'NAN' => [NAN, 'finite'],
            'over a year' => [367 * 86400, 'year'],
            'a timestamp' => [time(), 'seconds from now'],
            'the largest float' => [PHP_FLOAT_MAX, 'year'],
            'a long interval' => [new \DateInterval('P13M'), 'year'],
            'a far date' => [new \DateTime('@' . PHP_INT_MAX), 'year'],
            'words' => ['soon', 'DateInterval', \TypeError::class],
            'false' => [false, 'DateInterval', \TypeError::class],
        ];
    }

    /** @dataProvider badDelays */
    public function testABadDelayIsNamed(mixed $delay, string $cause, ?string $class = null): void
    {
        [$bunny, $queue] = [$this->bunny(), $this->queue()];

        foreach (['publish', 'publishDeferred'] as $call) {
            $publish = fn () => $bunny->$call('', $queue, 'x', ['delay' => $delay]);
            self::assertThrows($class ?? \InvalidArgumentException::class, $publish, 'delay', $cause);
        }

        self::assertSame([0, 0, []], [$bunny->flush(), self::observer()->count($queue), $this->ladderQueues()]);
    }

    public function testWhatCannotBeDelayedIsNamed(): void
    {
        [$plugin, $nearlyAFrame] = [new Plugin(), ['headers' => ['big' => str_repeat('x', 130_500)]]];
        $refused = [
            'delay_prefix' => fn () => new VorpalBunny('amqp://localhost?delay_prefix=amq.delay'),
            'direct reply' => fn () => $this->bunny()->publish('', 'amq.rabbitmq.reply-to.x', 'x', self::SOON),
            'frame' => fn () => $this->bunny()->publish('', 'any', 'x', $nearlyAFrame + self::SOON),
            'a delay' => fn () => (new VorpalBunny($plugin->url()))->publish('', 'test', 'x', self::SOON),
        ];

        foreach ($refused as $cause => $action) {
            self::assertThrows(\InvalidArgumentException::class, $action, $cause);
        }
    }

    /** @dataProvider routes */
    public function testAMissingDestinationThrowsAtOnceAlsoWhenWarm(Route $route): void
    {
        [$bunny, $queue, $exchange] = [$this->bunny($route), $this->queueName(), self::name('exchange')];
        $toQueue = fn () => $bunny->publish('', $queue, 'to the queue', self::SOON);
        $toExchange = fn () => $bunny->publish($exchange, '', 'to the exchange', self::SOON);

        foreach ([0, 3] as $queuesOfTheLadder) {
            self::assertThrows(UnroutableException::class, $toQueue, $queue);
            self::assertSame(404, self::assertThrows(RefusedException::class, $toExchange, $exchange)->getCode());
            self::assertCount($queuesOfTheLadder, $this->ladderQueues());

            self::observer()->declareQueue($queue);
            self::observer()->declareExchange($exchange);
            self::observer()->bind($queue, $exchange);
            $toQueue() && $toExchange();
            self::assertArrive(['to the queue', 'to the exchange'], $queue);

            self::observer()->deleteQueue($queue);
            self::observer()->onChannel(fn ($channel) => $channel->exchange_delete($exchange));
        }
    }

    /** @dataProvider routes */
    public function testDispatchDeclaresItsExchange(Route $route): void
    {
        (new Dispatcher($this->bunny($route), $exchange = self::name('events')))->dispatch('a.b', 'x', ['delay' => 2]);

        self::observer()->bind($queue = $this->queue(), $exchange, 'a.*');

        self::assertArrive(['x'], $queue);
    }

    /** @dataProvider routes */
    public function testASetupBringsBackADeletedDestination(Route $route): void
    {
        [$bunny, $queue] = [$this->bunny($route), $this->queueName()];
        $bunny->setup($queue, fn () => $bunny->declareQueue($queue));

        foreach (['first', 'second'] as $body) {
            $bunny->publish('', $queue, $body, self::SOON);

            self::assertArrive([$body], $queue);
            self::observer()->deleteQueue($queue);
        }
    }

    /** @dataProvider routes */
    public function testADeletedPartIsMadeAgainByTheNextPublish(Route $route): void
    {
        [$bunny, $queue] = [$this->bunny($route), $this->queue()];
        $bunny->publish('', $queue, 'first', ['delay' => 0.875]);
        self::assertArrive(['first'], $queue);
        $parts = ['queue' => ['500ms', '250ms', "queue.$queue"], 'exchange' => ['125ms', 'up.250ms', 'in']];

        foreach ($parts as $kind => $names) {
            foreach ($names as $name) {
                self::observer()->onChannel(fn ($channel) => $channel->{"{$kind}_delete"}("$this->prefix.$name"));

                $bunny->publish('', $queue, self::dueIn(0.875), ['delay' => 0.875]);

                self::assertOnTime(self::receive($queue), 30);
            }
        }
    }

    public function testAMessageWaitsAboveADeletedRungAndIsNotEarly(): void
    {
        [$bunny, $queue] = [$this->bunny(), $this->queue()];
        $bunny->publish('', $queue, 'builds the ladder', ['delay' => 60]);
        $bunny->publish('', $queue, 'held', ['delay' => 3]);

        self::observer()->deleteQueue("$this->prefix.1000ms");
        usleep(3_200_000);
        self::assertQueueHolds([], $queue);
        $bunny->publish('', $queue, 'repairs it', ['delay' => 1]);

        self::assertArrive(['held', 'repairs it'], $queue);
    }

    /** @dataProvider routes */
    public function testAConnectionThatIsLostWhileTheLadderIsBuilt(Route $route): void
    {
        [$proxy, $queue] = [new Proxy(self::port($route)), $this->queue()];
        $proxy->at(Proxy::UP, "$this->prefix.up.500ms", Proxy::CUT);

        $this->bunny($route, via: $proxy)->publish('', $queue, self::dueIn(0.875), ['delay' => 0.875]);

        self::assertOnTime(self::receive($queue), 30);
        self::assertSame([1, 0], [$proxy->triggered(), self::observer()->count($queue)]);
    }

    /** @dataProvider routes */
    public function testManyProcessesMayBuildItAtOnce(Route $route): void
    {
        $variables = ['url' => self::url($route) . "?delay_prefix=$this->prefix", 'queue' => $queue = $this->queue()];
        $code = 'time_sleep_until($at); (new VorpalBunny($url, call_timeout: 30))'
            . '->publish("", $queue, sprintf("%.6f", microtime(true) + 1.875), ["delay" => "1.875"]);';
        $variables['at'] = microtime(true) + 3;

        $scripts = array_map(fn () => Php::start("@$code", $variables), range(1, 8));

        self::assertOnTime(self::receive($queue, 8), 30);
        array_map(fn (Process $script) => self::assertSame(0, $script->wait(), $script->errors()), $scripts);
    }

    public function testAFullOrUnroutableDestinationKeepsItsMessagesAndHoldsUpNoOther(): void
    {
        [$bunny, [$exchange, $heard]] = [$this->bunny(), $this->boundQueue('order.*.paid')];
        $full = $this->queue(['x-max-length' => 1, 'x-overflow' => 'reject-publish']);
        foreach ($bodies = array_map(strval(...), range(1, 40)) as $body) {
            $bunny->publishDeferred('', $full, $body, self::SOON);
            $bunny->publishDeferred($exchange, "order.$body.unheard", $body, self::SOON, mandatory: false);
        }
        $bunny->flush();
        self::observer()->waitForCount($full, 1);

        $bunny->publish($exchange, 'order.7.paid', 'same exchange', self::SOON);
        $bunny->publish('', $heard, 'another queue', self::SOON);

        self::assertArrive(['same exchange', 'another queue'], $heard);
        self::assertCount(1 + 4, $this->ladderQueues());
        self::observer()->bind($heard, $exchange, '#.unheard');
        self::assertArrive($bodies, $heard);
        self::assertArrive($bodies, $full);
    }

    /** @dataProvider routes */
    public function testAFailedDeferredMessageIsReportedAsItWasPublished(Route $route): void
    {
        [$bunny, $missing, $queue] = [$this->bunny($route), $this->queueName(), $this->queue()];
        $given = ['headers' => ['a' => 1], 'expiration' => '60000', 'message_id' => 'm', 'timestamp' => 1];
        foreach ($delays = [1, 0.5, new \DateTimeImmutable('+3 seconds')] as $delay) {
            $bunny->publishDeferred('', $missing, 'failed', $given + compact('delay'));
            $bunny->publishDeferred('', $queue, 'innocent', self::SOON);
        }

        $failures = self::assertThrows(FlushException::class, $bunny->flush(...))->failures;

        self::assertSame([0, 2, 4], array_column($failures, 'index'));
        self::observer()->declareQueue($missing);
        foreach ($failures as $number => $failed) {
            self::assertInstanceOf(UnroutableException::class, $failed['exception']);
            self::assertEquals($given + ['delivery_mode' => 2, 'delay' => $delays[$number]], $failed['properties']);
            $bunny->publish($failed['exchange'], $failed['routing_key'], $failed['message'], $failed['properties']);
        }
        self::assertArrive(array_fill(0, 3, 'failed'), $missing);
        self::assertArrive(array_fill(0, 3, 'innocent'), $queue);
    }

    /** @dataProvider routes */
    public function testDeferredMessagesNeedNoFlush(Route $route): void
    {
        $variables = ['url' => self::url($route) . "?delay_prefix=$this->prefix", 'queue' => $queue = $this->queue()];

        $script = Php::start(<<<'PHP'
            $vb = new VorpalBunny($url, call_timeout: 30);
            $vb->publishDeferred('no-such-exchange', 'key', 'x', ['delay' => 1]);
            for ($number = 0; $number < 1000; $number++) {
                $vb->publishDeferred('', $queue, str_repeat('x', 200), ['delay' => 0.1 + $number / 1000]);
            }
            PHP, $variables);

        self::assertSame(255, $script->wait(60));
        self::assertStringContainsString("(exchange 'no-such-exchange', routing key 'key'", $script->errors());
        Wait::until(fn () => self::observer()->count($queue) === 1000, 'each message once', 30);
    }

    /** @dataProvider routes */
    public function testTheDocumentedPermissionsAreEnough(Route $route): void
    {
        [[$exchange, $queue], $ladder] = [$this->boundQueue('key'), "^$this->prefix\\."];
        [$admin, $builder, $writer] = [self::broker()->admin(), self::user(), self::user()];
        $admin->permit($builder, '/', $ladder, "$ladder|^($exchange|$queue|amq\\.default)$", $ladder);
        $admin->permit($writer, '/', '^$', "^$this->prefix\\.in$", '^$');
        $publish = fn (string $user, string ...$to) => $this->bunny($route, $user)->publish(...$to, ...[
            'message' => $user,
            'properties' => self::SOON,
        ]);

        self::assertThrows(RefusedException::class, fn () => $publish($writer, '', $queue), 'configure', $this->prefix);
        foreach ([$builder, $writer] as $user) {
            $publish($user, '', $queue) && $publish($user, $exchange, 'key');
        }
        self::assertThrows(RefusedException::class, fn () => $publish($builder, 'amq.direct', 'key'), 'amq.direct');

        self::assertArrive([$builder, $builder, $writer, $writer], $queue);
    }
}
