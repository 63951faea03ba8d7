<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Requests;

use VorpalBunny;
use VorpalBunny\{NackException, NoReplyException, RefusedException, UnroutableException};
use VorpalBunny\Tests\Rig\{BrokerTestCase, Fpm, Gateway, Php, Plugin, Route, Wait};

/** request() against a healthy broker. */
final class RequestTest extends BrokerTestCase
{
    /** @dataProvider routes */
    public function testTheReplyComesWhole(Route $route): void
    {
        $responder = Responder::start($queue = $this->queue(), '$reply(strrev($request->body), [
            "correlation_id" => $request->get("correlation_id"),
            "content_type" => "application/octet-stream",
            "application_headers" => new PhpAmqpLib\Wire\AMQPTable(
                ["price" => new PhpAmqpLib\Wire\AMQPDecimal(1250, 2), "asked" => $request->get("type")],
            ),
        ]);');
        $bunny = new VorpalBunny(self::url($route));

        foreach (['', "two\nlines", random_bytes(2 << 20)] as $body) {
            $reply = $bunny->request('', $queue, $body, ['correlation_id' => 'mine', 'type' => 'price'], timeout: 20);

            self::assertTrue(strrev($body) === $reply->body);
            self::assertSame('mine', $reply->properties['correlation_id']);
            self::assertSame('application/octet-stream', $reply->properties['content_type']);
            self::assertEquals(['price' => 12.5, 'asked' => 'price'], $reply->headers);
            $reply->ack();
        }
    }

    /** @dataProvider routes */
    public function testARequestThatNobodyAnswersThrowsOnTimeAndExpires(Route $route): void
    {
        [$bunny, $queue] = [new VorpalBunny(self::url($route, self::user())), $this->queue()];
        $bunny->ping();

        $request = fn () => $bunny->request('', $queue, 'x', timeout: 0.8);
        self::assertTakes(0.8, 1.5, fn () => self::assertThrows(NoReplyException::class, $request, $queue));

        Wait::until(fn () => self::observer()->count($queue) === 0, 'the request to expire', 2);
        $bunny->publish('', $queue, 'the session is as it was');
        self::assertSame(1, array_reverse(VorpalBunny::sessions())[0]['opened']);
    }

    /** @dataProvider routes */
    public function testWhatTheResponderIsSent(Route $route): void
    {
        $responder = Responder::start($queue = $this->queue(), '$reply(json_encode(
            ["headers" => $request->get("application_headers")->getNativeData()] + $request->get_properties()));');
        $bunny = new VorpalBunny(self::url($route), options: ['headers' => ['tenant' => 'north']]);
        $bunny->ping();

        $sent = $bunny->request('', $queue, 'x', timeout: 20)->json();

        self::assertSame([1, ['tenant' => 'north']], [$sent['delivery_mode'], $sent['headers']]);
        self::assertSame($sent['message_id'], $sent['correlation_id']);
        self::assertEqualsWithDelta(20_000, $sent['expiration'], 500);
        self::assertSame('900', $bunny->request('', $queue, 'x', ['expiration' => 900], 20)->json()['expiration']);
        $later = $bunny->request('', $queue, 'x', ['expiration' => 90_000], 20)->json();
        self::assertLessThanOrEqual(20_000, $later['expiration']);
    }

    /** @dataProvider routes */
    public function testAWorkerOfOursReplies(Route $route): void
    {
        $worker = Php::start(<<<'PHP'
            (new VorpalBunny($url))->consume($queue, fn ($request) => $request->reply("[$request->body]"), limit: 2);
            PHP, ['url' => self::url(), 'queue' => $queue = $this->queue()]);
        $ask = fn (string $body) => (new VorpalBunny(self::url($route)))->request('', $queue, $body, timeout: 20);

        self::assertSame(['[one]', '[two]'], [$ask('one')->body, $ask('two')->body]);
        self::assertSame([0, ''], [$worker->wait(), $worker->errors()]);
    }

    public static function correlations(): iterable
    {
        return self::onEachRoute(['repeated' => ['["correlation_id" => "always the same"]'], 'left out' => ['[]']]);
    }

    /** @dataProvider correlations */
    public function testALateOrASecondReplyNeverReachesALaterRequest(Route $route, string $properties): void
    {
        // Before each answer it gives every earlier one again.
        $responder = Responder::start($queue = $this->queue(), "static \$earlier = [];
            array_map(fn (\$again) => \$again(), \$earlier);
            \$earlier[] = \$answer = fn () => \$reply(\$request->body, $properties);
            \$request->body === 'late' || \$answer();");
        $bunny = new VorpalBunny(self::url($route));
        $ask = fn (string $body, float $timeout = 10) => $bunny
            ->request('', $queue, $body, ['correlation_id' => 'always the same'], $timeout)->body;
        self::assertSame('first', $ask('first'));

        self::assertThrows(NoReplyException::class, fn () => $ask('late', 0.5));

        self::assertSame(['a', 'b', 'c'], array_map($ask, ['a', 'b', 'c']));
    }

    /** @dataProvider routes */
    public function testEachPageGetsItsOwnReplyAndOpensNothing(Route $route): void
    {
        [$gateway, $fpm, $user, $queue] = [new Gateway(), new Fpm(16), self::user(), $this->queue()];
        $responders = array_map(fn () => Responder::start($queue, 'usleep(random_int(0, 2000));
            $reply($request->body); $reply($request->body);'), range(1, 3));
        $url = $route->url($route === Route::Amqp ? 5672 : $gateway->port, $user, self::PASSWORD);
        $page = $fpm->page(Php::define(compact('url', 'queue'))
            . 'echo $_GET["n"], "=", (new VorpalBunny($url))->request("", $queue, $_GET["n"], timeout: 20)->body;');

        $answers = [...$fpm->getMany($page, array_map(fn (int $n) => ['n' => $n], range(1, 600)))];

        self::assertEqualsCanonicalizing(array_map(fn (int $n) => "$n=$n", range(1, 600)), $answers);
        $connections = self::broker()->admin()->connections($user);
        self::assertLessThanOrEqual($route === Route::Amqp ? 16 : 1, count($connections));
        $channels = self::broker()->evaluate("length([Pid || Pid <- rabbit_channel:list_local(),
            (catch rabbit_channel:info(Pid, [user])) =:= [{user, <<\"$user\">>}]])");
        self::assertContains((int) $channels, range(1, 16));
    }

    /** @dataProvider routes */
    public function testARefusalComesAtOnceAndLeavesTheSessionUsable(Route $route): void
    {
        [$bunny, $queue] = [new VorpalBunny(self::url($route)), $this->queue()];
        $responder = Responder::start($queue);
        $full = $this->queue(['x-max-length' => 0, 'x-overflow' => 'reject-publish']);
        $refusals = [
            UnroutableException::class => ['', 'nobody', 'nobody'],
            RefusedException::class => ['no-such', '', 'no-such'],
            NackException::class => ['', $full, $full],
        ];

        foreach ($refusals as $class => [$exchange, $key, $cause]) {
            $request = fn () => $bunny->request($exchange, $key, 'x', timeout: 30);
            self::assertTakes(0, 10, fn () => self::assertThrows($class, $request, $cause));
            self::assertSame('AFTER', $bunny->request('', $queue, 'after')->body);
        }
    }

    /** @dataProvider routes */
    public function testItGoesBehindDeferredMessagesAndAfterTheSetup(Route $route): void
    {
        [$bunny, $queue] = [new VorpalBunny(self::url($route)), $this->queue()];
        $responder = Responder::start($queue, 'static $seen = 0; $seen++;
            $request->has("reply_to") && $reply("$seen");');
        $exchange = self::name('exchange');
        $bunny->setup($exchange, function (VorpalBunny $bunny) use ($exchange, $queue): void {
            $bunny->declareExchange($exchange);
            $bunny->bindQueue($queue, $exchange);
        });
        self::observer()->onChannel(fn ($channel) => $channel->exchange_delete($exchange));

        array_map(fn () => $bunny->publishDeferred('', $queue, 'x'), range(1, 50));

        self::assertSame('51', $bunny->request($exchange, '', 'x')->body);
        self::assertSame(50, $bunny->flush());
    }

    public static function badInput(): array
    {
        return [
            [['timeout' => 0], '$timeout'],
            [['timeout' => -1], '$timeout'],
            [['timeout' => INF], '$timeout'],
            [['timeout' => NAN], '$timeout'],
            [['properties' => ['reply_to' => 'mine']], 'reply_to'],
            [['properties' => ['delay' => 5]], 'delay'],
            [['properties' => ['expiration' => 'soon']], 'expiration'],
        ];
    }

    /** @dataProvider badInput */
    public function testBadInputIsNamedAndNothingIsSent(array $arguments, string $cause): void
    {
        [$bunny, $queue] = [new VorpalBunny(self::url()), $this->queue()];

        $request = fn () => $bunny->request('', $queue, 'x', ...$arguments);
        self::assertThrows(\InvalidArgumentException::class, $request, $cause);

        self::assertQueueHolds([], $queue);
    }

    public function testThePluginCannotCarryOne(): void
    {
        $bunny = new VorpalBunny(($plugin = new Plugin())->url());

        self::assertThrows(\InvalidArgumentException::class, fn () => $bunny->request('events', 'test', 'x'), 'plugin');

        self::assertSame([], $plugin->arrived());
    }
}
