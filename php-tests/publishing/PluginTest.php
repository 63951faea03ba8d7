<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Publishing;

use VorpalBunny;
use VorpalBunny\{AuthenticationException, FlushException, RefusedException, UnroutableException};
use VorpalBunny\Tests\Rig\{BrokerTestCase, Php, Plugin, Recording};

/**
 * RabbitMQ's own JSON-RPC plugin, and each of the ways in which it loses data.
 *
 * @group one-stack
 */
final class PluginTest extends BrokerTestCase
{
    private Plugin $plugin;
    private VorpalBunny $bunny;

    protected function setUp(): void
    {
        $this->plugin = new Plugin();
        $this->bunny = new VorpalBunny($this->plugin->url());
    }

    protected function tearDown(): void
    {
        unset($this->bunny, $this->plugin);
    }

    public function testASessionIsOpenedOnceAndEachPublishIsCommitted(): void
    {
        $this->bunny->publish('events', 'test', 'one');
        $this->bunny->publish('events', 'test', 'two');

        $publish = ['basic.publish', 'tx.commit'];
        self::assertSame(['open', 'tx.select', ...$publish, ...$publish], $this->plugin->methods());
        self::assertSame(['one', 'two'], $this->plugin->arrived());
        self::assertSame(['guest', 'guest', 300, '/'], $this->plugin->lastParameters('open'));
    }

    public function testPropertiesAreSentAsRecorded(): void
    {
        $recorded = Recording::of('publish with every property');
        $properties = $recorded->arrived[0]['properties'];

        $this->bunny->publish('', 'test', 'x', $properties, mandatory: false);

        self::assertSame($recorded->parameters(), $this->plugin->lastParameters('basic.publish'));
    }

    public function testTextAndEmptyBodiesArrive(): void
    {
        $bodies = ["é\u{1F600}\0\"\\", '', str_repeat('x', 1_000_000)];

        array_map(fn (string $body) => $this->bunny->publish('', 'test', $body), $bodies);

        self::assertSame($bodies, $this->plugin->arrived());
    }

    public function testAnExpiredSessionIsReopenedAndTheMessageKeepsItsProperties(): void
    {
        $this->bunny->publish('events', 'test', 'one');
        $this->plugin->expireSessions();

        $this->bunny->publish('events', 'test', 'two', ['type' => 'kept']);

        self::assertSame(['one', 'two'], $this->plugin->arrived());
        self::assertSame('kept', $this->plugin->lastParameters('basic.publish')[3][10]);
        self::assertSame(2, array_count_values($this->plugin->methods())['tx.select']);
    }

    public function testAMissingExchangeIsFoundOutAndLosesNoLaterMessage(): void
    {
        $publish = fn () => $this->bunny->publish('missing', 'test', 'lost');

        self::assertSame(404, self::assertThrows(RefusedException::class, $publish, 'missing')->getCode());

        $this->bunny->publish('events', 'test', 'next');
        self::assertSame(['next'], $this->plugin->arrived());
    }

    public function testAFailedCallEndsOnlyItself(): void
    {
        $this->bunny->publish('events', 'test', 'before');

        self::assertNull($this->bunny->inspectQueue('absent'));
        $refusal = self::assertThrows(RefusedException::class, fn () => $this->bunny->purgeQueue('absent'), 'absent');

        self::assertStringNotContainsString('gen_server', $refusal->getMessage());
        $this->bunny->publish('events', 'test', 'after');
        self::assertSame(['before', 'after'], $this->plugin->arrived());
    }

    public function testAQueueNamedThroughTheDefaultExchangeIsCheckedOncePerSession(): void
    {
        $this->bunny->publish('', 'test', 'one');
        $this->bunny->publish('', 'test', 'two');
        $this->bunny->publish('', 'absent', 'dropped', mandatory: false);
        self::assertSame(1, array_count_values($this->plugin->methods())['queue.declare']);

        self::assertThrows(UnroutableException::class, fn () => $this->bunny->publish('', 'absent', 'x'), 'absent');

        $this->bunny->publish('', 'test', 'three');
        self::assertSame(['one', 'two', 'three'], $this->plugin->arrived());
    }

    public static function whatThePluginWouldDamage(): array
    {
        return [
            'a binary body' => ["\xFF", [], 'UTF-8'],
            'a binary header' => ['x', ['h' => "\xFF"], 'UTF-8'],
            'a list' => ['x', ['h' => [1, 2]], 'list'],
            'a nested list' => ['x', ['h' => ['in' => [1]]], 'list'],
            'a null' => ['x', ['h' => null], 'null'],
            'a large integer' => ['x', ['h' => 1 << 31], '32'],
            'a date' => ['x', ['h' => new \DateTimeImmutable('@0')], 'header'],
            'a non-ASCII name' => ['x', ['é' => 1], 'ASCII'],
        ];
    }

    /** @dataProvider whatThePluginWouldDamage */
    public function testWhatThePluginWouldDamageIsNotSent(string $body, array $headers, string $cause): void
    {
        $publish = fn () => $this->bunny->publish('events', 'test', $body, ['headers' => $headers]);

        self::assertThrows(\InvalidArgumentException::class, $publish, $cause, 'AMQP', 'gateway');

        self::assertNotContains('basic.publish', $this->plugin->methods());
    }

    public function testARequestTooLargeForThePluginIsNotSent(): void
    {
        $this->testWhatThePluginWouldDamageIsNotSent(str_repeat('x', 9_000_000), [], 'B');
        // Each of these bytes takes six in JSON.
        $this->testWhatThePluginWouldDamageIsNotSent(str_repeat("\1", 1_500_000), [], 'B');
    }

    public function testTheTextOfAnErrorIsNotPassedOn(): void
    {
        $logins = ['password' => ['pass' => 'wrong-password'], 'vhost' => ['vhost' => 'nope']];
        foreach ($logins as $cause => $login) {
            $bunny = new VorpalBunny('127.0.0.1', $this->plugin->port, ...$login);

            $error = self::assertThrows(
                AuthenticationException::class,
                fn () => $bunny->publish('', 'test', 'x'),
                $cause,
            );

            self::assertDoesNotMatchRegularExpression('/wrong-password|gen_server/', $error->getMessage());
        }
    }

    public function testEachRequestCarriesTheMillisecondsThatAreLeft(): void
    {
        $this->bunny->publish('events', 'test', 'x');

        $timeouts = array_column($this->plugin->requests(), 'timeout');
        self::assertCount(4, $timeouts);
        foreach ($timeouts as $index => $left) {
            self::assertGreaterThan(1000, $left);
            self::assertLessThanOrEqual($timeouts[$index - 1] ?? 3000, $left);
        }
    }

    public function testTopologyIsSentAsRecorded(): void
    {
        $this->bunny->declareQueue('ttl', arguments: ['x-message-ttl' => 5000]);
        $this->bunny->declareExchange('events', 'topic');
        $this->bunny->bindQueue('test', 'events', 'a.#');
        self::assertSame(0, $this->bunny->purgeQueue('test'));

        foreach (['queue.declare with arguments', 'exchange.declare', 'queue.bind', 'queue.purge'] as $case) {
            $recorded = Recording::of($case)->parameters();
            self::assertSame($recorded, $this->plugin->lastParameters($recorded[0]));
        }
        self::assertSame(['messages' => 0, 'consumers' => 0], $this->bunny->inspectQueue('test'));
    }

    public function testDeferredMessagesShareCommits(): void
    {
        $bodies = array_map(strval(...), range(1, 50));
        array_map(fn (string $body) => $this->bunny->publishDeferred('events', 'test', $body), $bodies);

        self::assertSame(50, $this->bunny->flush());

        self::assertSame($bodies, $this->plugin->arrived());
        self::assertLessThan(10, array_count_values($this->plugin->methods())['tx.commit']);
    }

    public function testFlushNamesOnlyTheBadMessages(): void
    {
        $bad = [10 => ['missing', 'test', 'x'], 20 => ['', 'absent', 'x'], 25 => ['events', 'test', "\xFF"]];
        foreach (range(0, 29) as $index) {
            $this->bunny->publishDeferred(...$bad[$index] ?? ['events', 'test', "$index"]);
        }

        $failures = self::assertThrows(FlushException::class, $this->bunny->flush(...))->failures;

        self::assertSame(array_keys($bad), array_column($failures, 'index'));
        self::assertEquals(array_values(array_diff(range(0, 29), array_keys($bad))), $this->plugin->arrived());
    }

    public function testAnExitingProcessSettlesAndClosesItsSession(): void
    {
        Php::run('(new VorpalBunny($url))->publishDeferred("events", "test", "x");', ['url' => $this->plugin->url()]);

        self::assertSame(['open', 'tx.select', 'basic.publish', 'tx.commit', 'close'], $this->plugin->methods());
    }
}
