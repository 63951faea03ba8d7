<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Laravel;

use VorpalBunny\Tests\Rig\Proxy;
use VorpalBunny\Tests\Rig\Sandbox;
use VorpalBunny\Tests\Rig\Wait;

final class OutageTest extends LaravelTestCase
{
    public function testAnOutageAtTheStartIsNoEmptyQueue(): void
    {
        $this->app()->dispatch(range(1, 3));
        $app = $this->app(self::host($port = Sandbox::freePort()) + ['options' => ['read_timeout' => 0.5]]);
        $worker = $app->start('queue:work', '--stop-when-empty', '--sleep=0.2');
        Wait::until(fn () => str_contains($app->log(), 'cannot be read'), 'the log');
        usleep(1_000_000);

        $proxy = new Proxy(self::broker()->port, $port);

        self::assertSame([0, self::firstRuns(range(1, 3))], [$worker->wait(), $app->runs()]);
        self::assertSame(1, substr_count($app->log(), 'cannot be read'));
        self::assertSame(1, substr_count($app->log(), 'read again'));
        self::assertGreaterThan(0, $proxy->accepted());
    }

    public function testAJobThatHasGoneBackIsNotRetriedAsWell(): void
    {
        $proxy = new Proxy(self::broker()->port);
        $app = $this->app(self::host($port = $proxy->port));
        $app->dispatch(['waits-and-throws', 'next']);
        $worker = $app->start('queue:work', '--stop-when-empty', '--tries=3', '--sleep=0.2');
        $app->awaitRuns(1);

        unset($proxy);
        self::observer()->waitForCount($this->queue, 2);
        $app->write('storage/go', '');
        Wait::until(fn () => str_contains($app->log(), 'cannot be read'), 'the log');
        $proxy = new Proxy(self::broker()->port, $port);

        self::assertSame(0, $worker->wait());
        self::assertSame(self::firstRuns(['waits-and-throws', 'waits-and-throws', 'next']), $app->runs());
        self::assertQueueHolds([], $this->queue);
    }

    public function testALongJobKeepsItsConnection(): void
    {
        $app = $this->app(['options' => ['heartbeat' => 1]]);
        $app->dispatch(['waits']);
        $worker = $app->start('queue:work', '--stop-when-empty');
        $app->awaitRuns(1);

        sleep(4);
        $app->write('storage/go', '');

        self::assertSame([0, ['waits#1'], ''], [$worker->wait(), $app->runs(), $worker->errors()]);
    }

    public function testARefusedLoginFailsAWorkerThatWouldStopWhenEmpty(): void
    {
        $app = $this->app(self::host(user: 'nobody'));

        self::assertSame(1, $app->start('queue:work', '--stop-when-empty')->wait());

        self::assertStringContainsString('AuthenticationException', $app->log());
        self::assertStringNotContainsString(self::PASSWORD, $app->log());
    }

    public function testAQueueThatHasStoppedIsNoEmptyQueue(): void
    {
        $app = $this->app();
        $app->dispatch(['one']);
        // The state of a classic queue whose node is down: it is known, and has no process.
        $resource = "rabbit_misc:r(<<\"/\">>, queue, <<\"$this->queue\">>)";
        self::broker()->evaluate("rabbit_amqqueue:kill_queue_hard(node(), $resource)");

        $worker = $app->start('queue:work', '--stop-when-empty', '--sleep=0.2');
        Wait::until(fn () => str_contains($app->log(), 'cannot be read'), 'the log');
        usleep(1_000_000);

        self::assertTrue($worker->isRunning());
    }

    public function testADeletedQueueIsDeclaredAgain(): void
    {
        $app = $this->app();
        $worker = $this->worker($app, '--sleep=0.2');

        self::observer()->deleteQueue($this->queue);
        $app->dispatch(['one']);

        $app->awaitRuns(1);
        self::assertTrue($worker->isRunning());
    }
}
