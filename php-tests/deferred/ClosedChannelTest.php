<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Deferred;

use VorpalBunny;
use VorpalBunny\{FlushException, RefusedException, UnconfirmedException, UnroutableException};
use VorpalBunny\Tests\Rig\{BrokerTestCase, Gateway, Php, Proxy, Route, Sandbox, Wait};

/** What a batch is told when the broker refuses an exchange that the session has already used. */
final class ClosedChannelTest extends BrokerTestCase
{
    /** @dataProvider routes */
    public function testMessagesThatArrivedJustBeforeTheirExchangeWentAreNotReportedAsRefused(Route $route): void
    {
        [$proxy, $queue] = [new Proxy(5672), $this->queue()];
        $gateway = new Gateway("amqp://127.0.0.1:$proxy->port");
        $url = $route->url($route === Route::Amqp ? $proxy->port : $gateway->port);
        self::observer()->declareExchange($exchange = self::name('exchange'));
        self::observer()->bind($queue, $exchange);
        $proxy->at(Proxy::UP, 'third-body', Proxy::HOLD);
        $go = Sandbox::newDirectory('signal') . '/go';
        $script = Php::start('$vb = new VorpalBunny($url, call_timeout: 30);
            echo $vb->publish($exchange, "", "warm") ? "warm\n" : "";
            while (!file_exists($go)) {
                usleep(10_000);
            }
            foreach (["first-body", "second-body", "third-body", "fourth-body"] as $body) {
                $vb->publishDeferred($exchange, "", $body);
            }
            try {
                $vb->flush();
            } catch (VorpalBunny\FlushException $failed) {
                echo implode("\n", array_map(get_class(...), array_column($failed->failures, "exception")));
            }', compact('url', 'exchange', 'go'));
        $script->waitForOutput('warm');

        // A suspended queue takes the first two, and confirms neither before the channel closes.
        self::onProcessOf($queue, 'sys:suspend(Pid)');
        try {
            touch($go);
            $find = 'binary:match(term_to_binary(process_info(Pid, messages)), <<"second-body">>)';
            Wait::until(fn () => self::onProcessOf($queue, $find) !== 'nomatch', 'the queue to get two');
            self::observer()->onChannel(fn ($channel) => $channel->exchange_delete($exchange));
            $proxy->release();
            $script->wait();
        } finally {
            self::onProcessOf($queue, 'sys:resume(Pid)');
        }

        $verdicts = ['warm', ...array_fill(0, 3, UnconfirmedException::class), RefusedException::class];
        self::assertSame($verdicts, explode("\n", $script->output()));
        self::observer()->waitForCount($queue, 3);
        self::assertQueueHolds(['warm', 'first-body', 'second-body'], $queue);
    }

    /** @dataProvider routes */
    public function testAllMessagesToAnExchangeThatWentBeforeTheBatchAreRefused(Route $route): void
    {
        [$bunny, $queue] = [new VorpalBunny(self::url($route, self::user())), $this->queue()];
        $bunny->declareExchange($gone = self::name('exchange'));
        array_map(fn (string $used) => $bunny->publish($used, 'key', 'x', mandatory: false), ['', $gone]);
        self::observer()->onChannel(fn ($channel) => $channel->exchange_delete($gone));

        foreach ([['', $queue], [$gone, 'key'], [$gone, 'key'], ['', 'unbound'], [$gone, 'key']] as $to) {
            $bunny->publishDeferred(...$to, message: 'x');
        }

        $refused = RefusedException::class;
        self::assertSame([1 => $refused, $refused, UnroutableException::class, $refused], self::causes($bunny));
        self::assertSame(['x'], array_unique(self::observer()->bodies($queue)));
    }

    /** @dataProvider routes */
    public function testMessagesWithAForbiddenTopicAreRefusedAndTheOthersArrive(Route $route): void
    {
        self::broker()->admin()->permitTopics($user = self::user(), 'amq.topic', '^open\.');
        [$bunny, $queue] = [new VorpalBunny(self::url($route, $user)), $this->queue()];
        self::observer()->bind($queue, 'amq.topic', "*.$queue");

        foreach (['open', 'open', 'open', 'closed', 'closed', 'open'] as $index => $word) {
            $bunny->publishDeferred('amq.topic', "$word.$queue", "$index");
        }

        self::assertSame([3 => RefusedException::class, RefusedException::class], self::causes($bunny));
        self::assertSame(['0', '1', '2', '5'], array_values(array_unique(self::observer()->bodies($queue))));
    }

    private static function onProcessOf(string $queue, string $expression): string
    {
        $lookup = "rabbit_amqqueue:lookup(rabbit_misc:r(<<\"/\">>, queue, <<\"$queue\">>))";
        return self::broker()->evaluate("{ok, Queue} = $lookup, Pid = amqqueue:get_pid(Queue), $expression");
    }

    /** @return array<int, class-string> By index. */
    private static function causes(VorpalBunny $bunny): array
    {
        $failures = self::assertThrows(FlushException::class, $bunny->flush(...))->failures;
        return array_map(get_class(...), array_column($failures, 'exception', 'index'));
    }
}
