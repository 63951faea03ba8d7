<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Manual;

use VorpalBunny\Tests\Rig\Observer;
use VorpalBunny\Tests\Rig\Process;
use VorpalBunny\Tests\Rig\Wait;

final class ExamplesTest extends ManualTestCase
{
    public function testHello(): void
    {
        self::assertSame("The broker has it\n", self::finish('hello/send'));
        self::assertPrints("Received Hello World!\n", $receiver = self::start('hello/receive'));

        $receiver->signal(SIGINT);
        self::assertSame(0, $receiver->wait());
        self::assertQueueHolds([], 'hello');
    }

    public function testWorkQueue(): void
    {
        $workers = [self::start('work-queue/work'), self::start('work-queue/work')];
        Wait::until(fn () => self::observer()->consumers('thumbnails') === 2, 'the workers');
        self::finish('work-queue/enqueue', ...$files = ['a.png', 'b.png', 'c.png', 'd.png']);

        $resized = fn () => preg_match_all('/Resized (.*)/', $workers[0]->output() . $workers[1]->output(), $names) >= 4
            ? $names[1] : null;
        self::assertEqualsCanonicalizing($files, Wait::until($resized, 'the jobs'));
        foreach ($workers as $worker) {
            $worker->stop();
            self::assertMatchesRegularExpression('/Stopping after [1-3] jobs/', $worker->output());
        }
    }

    public function testPriorities(): void
    {
        self::finish('priorities/enqueue', 'bulk', 'News');
        self::finish('priorities/enqueue', 'urgent', 'Your code');

        $expected = "Sent Your code from mail.urgent\nSent News from mail.bulk\n";
        self::assertPrints($expected, self::start('priorities/work'));
    }

    public function testBatches(): void
    {
        self::finish('batches/click', '250');

        self::assertPrints("Stored 100 rows\nStored 100 rows\nStored 50 rows\n", self::start('batches/store'));
    }

    public function testOwnLoop(): void
    {
        self::assertSame("Exported a\nPut off busy\nExported b\n", self::finish('own-loop/drain', 'a', 'busy', 'b'));
        self::assertQueueHolds([], 'exports');
    }

    public function testDeadLetters(): void
    {
        self::observer()->declareQueue($queue = $this->queueName('.dead'));
        self::observer()->publish($queue, ['LogicException', 'RangeException']);
        $fail = fn ($job) => throw new $job->body('broken');
        (new \VorpalBunny('localhost'))->consume($queue, $fail, retry: [], limit: 2, on_error: fn () => null);

        self::assertStringMatchesFormat(
            "%s, attempt 1: LogicException: broken\n%s, attempt 1: RangeException: broken\n  replayed\n",
            self::finish('dead-letters/review', $queue, 'RangeException'),
        );
        self::assertQueueHolds(['RangeException'], $queue);
    }

    public function testFanout(): void
    {
        self::finish('fanout/announce', 'Unheard');
        $watchers = [self::start('fanout/watch'), self::start('fanout/watch')];
        self::finish('fanout/announce', 'Lunch is here');

        array_map(fn (Process $watcher) => self::assertPrints("Lunch is here\n", $watcher), $watchers);
    }

    public function testRouting(): void
    {
        [$both, $errors] = [self::start('routing/watch', 'warning', 'error'), self::start('routing/watch', 'error')];

        self::assertSame("Nobody watches the level debug\n", self::finish('routing/log', 'debug', 'Noise'));
        self::finish('routing/log', 'warning', 'Disk low');
        self::finish('routing/log', 'error', 'Disk full');

        self::assertPrints("[warning] Disk low\n[error] Disk full\n", $both);
        self::assertPrints("[error] Disk full\n", $errors);
    }

    public function testTopics(): void
    {
        [$depot, $humidity] = [self::start('topics/watch', 'depot.#'), self::start('topics/watch', '*.*.humidity')];
        $readings = ['depot.roof.wind' => '9', 'shop.floor.humidity' => '40', 'depot.cellar.humidity' => '71'];
        foreach ($readings as $sensor => $value) {
            self::finish('topics/report', $sensor, $value);
        }

        self::assertPrints("depot.roof.wind = 9\ndepot.cellar.humidity = 71\n", $depot);
        self::assertPrints("shop.floor.humidity = 40\ndepot.cellar.humidity = 71\n", $humidity);
    }

    public function testRpc(): void
    {
        $server = self::start('rpc/server');

        self::assertSame("The sum is 42\n", self::finish('rpc/client', '20', '22'));
        self::assertSame("The sum is -1\n", self::finish('rpc/client', '1', '2', '-4'));
        self::assertSame('', $server->errors());
    }

    public function testConfirms(): void
    {
        self::assertStringMatchesFormat(
            "Confirmed 1\nConfirmed 999 more\nSending order 1001 again: %sodrers%S\n",
            self::finish('confirms/publish'),
        );
        self::assertQueueHolds(array_map(fn (int $n) => "order $n", [...range(1, 1000), 1002, 1001]), 'orders');
    }

    public function testDelay(): void
    {
        $worker = self::start('delay/work');
        self::assertSame("Due in 3 s\n", self::finish('delay/remind', '3', 'Drink it'));
        self::finish('delay/remind', '0.2', 'Make tea');

        self::assertPrints("Reminder: Make tea\nReminder: Drink it\n", $worker);
    }

    public function testEvents(): void
    {
        $worker = self::start('events/worker');
        self::finish('events/dispatch', 'user.registered', '{"name": "Ada"}');
        self::finish('events/dispatch', 'user.registered', '{"nickname": "nameless"}');
        self::finish('events/dispatch', 'invoice.paid', '{}');

        self::assertPrints("Welcomed Ada\nMailed invoice.paid on attempt 2\n", $worker);
        $worker->stop();
        self::assertSame("Replayed 1\n", self::finish('events/replay'));
        self::assertQueueHolds(['{"nickname":"nameless"}'], 'mailer');
    }

    public function testTracing(): void
    {
        $worker = self::start('tracing/worker');
        $trace = '00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01';

        Process::run(self::command('tracing/page'), ['HTTP_TRACEPARENT' => $trace]);

        self::assertPrints("Attempt 1 in $trace\nAttempt 2 in $trace\n", $worker);
        self::observer()->waitForCount('receipts', 1);
        self::assertSame($trace, Observer::headers(self::observer()->only('receipts'))['traceparent']);
    }

    private static function command(string $example, string ...$arguments): array
    {
        return [PHP_BINARY, '-ddisplay_errors=stdout', self::ROOT . "/examples/$example.php", ...$arguments];
    }

    private static function finish(string ...$command): string
    {
        return Process::run(self::command(...$command));
    }

    private static function start(string ...$command): Process
    {
        $receiver = new Process(self::command(...$command));
        $receiver->waitForOutput("Waiting\n");
        return $receiver;
    }

    private static function assertPrints(string $expected, Process $receiver): void
    {
        $receiver->waitForOutput($expected);
        self::assertSame("Waiting\n$expected", $receiver->output());
    }
}
