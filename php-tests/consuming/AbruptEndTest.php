<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Consuming;

use VorpalBunny\Delivery;
use VorpalBunny\Tests\Rig\Fpm;
use VorpalBunny\Tests\Rig\Php;
use VorpalBunny\Tests\Rig\Wait;

/** A handler that never returns leaves nothing locked and nothing acked. */
final class AbruptEndTest extends ConsumingTestCase
{
    public static function ends(): array
    {
        return [
            'exit' => ['exit(3)', 3],
            'out of memory' => ['ini_set("memory_limit", "16M"); str_repeat("x", 1 << 30)', 255],
            'time limit' => ['set_time_limit(1); while (true)', 255],
            'fatal error' => ['eval("class VorpalBunny {}")', 255],
        ];
    }

    /** @dataProvider ends */
    public function testTheMessageGoesBackToItsQueue(string $end, int $status): void
    {
        $worker = self::worker($queue = $this->queueOf(['a', 'b', 'c']), <<<PHP
            register_shutdown_function(fn () => \$vb->publish('', \$queue, 'from shutdown'));
            \$vb->consume(\$queue, function (\$job) { if (\$job->body === 'b') { $end; } });
            PHP);

        self::assertSame($status, $worker->wait(), $worker->describe());
        self::assertLeft(['b', 'c', 'from shutdown'], $queue);
        self::assertDead([], $queue);
    }

    /** @dataProvider ends */
    public function testTheFpmWorkerServesItsNextRequest(string $end): void
    {
        $fpm = new Fpm();
        $start = Php::define(['url' => self::url(), 'queue' => $queue = $this->queueOf(['a'])])
            . '$vb = new VorpalBunny($url);';
        $workers = Wait::until($fpm->workerPids(...), 'the worker');

        $fpm->get($fpm->page("$start \$vb->consume(\$queue, function () { $end; });"));
        self::waitForConsumers($queue, 0);
        $next = $fpm->get($fpm->page($start . <<<'PHP'
            $vb->publish('', $queue, 'b');
            $vb->consume($queue, fn ($job) => print " $job->body", limit: 2, seconds: 10);
            PHP));

        self::assertSame([' a b', $workers], [$next, $fpm->workerPids()]);
    }

    public function testARequestThatDiesClosesItsSubscription(): void
    {
        $fpm = new Fpm();
        $body = $fpm->get($fpm->page(Php::define(['queue' => $queue = $this->queueOf(['a'])]) . <<<'PHP'
            $subscription = (new VorpalBunny('localhost'))->subscribe($queue);
            echo $subscription->next(10)->body;
            eval('class VorpalBunny {}');
            PHP));

        self::assertSame('a', $body);
        self::assertLeft(['a'], $queue);
    }

    public function testAHandlerMayRunAFiberOfItsOwn(): void
    {
        $this->consume($queue = $this->queueOf(['job']), function (Delivery $job): void {
            $fiber = new \Fiber(fn () => [\Fiber::suspend(), $job->reject(false)]);
            $fiber->start();
            $fiber->resume();
        }, limit: 1);

        self::assertDead(['job'], $queue);
    }

    public function testConsumersInFibersInterleave(): void
    {
        [$queues, $fibers] = [[$this->queueOf(['a1', 'a2']), $this->queueOf(['b1', 'b2'])], []];
        foreach ($queues as $queue) {
            $fibers[] = $fiber = new \Fiber(fn () => $this->consume($queue, fn () => \Fiber::suspend(), limit: 2));
            $fiber->start();
        }
        $this->vb->publish('', $queues[0], 'published meanwhile');
        self::assertNull($this->handled[0]->settlement());
        array_map(fn (\Fiber $fiber) => $fiber->resume(), [...$fibers, ...$fibers]);

        self::assertSame([2, 2], [$fibers[0]->getReturn(), $fibers[1]->getReturn()]);
        self::assertSame(['a1', 'b1', 'a2', 'b2'], $this->handled('body'));
        self::assertLeft(['published meanwhile'], $queues[0]);
    }

    public static function abandonments(): array
    {
        return [
            'destroyed' => ['unset($fiber); echo $vb->subscribe($queue)->next(10)->body;', 'job'],
            'left at the end of the script' => ['', ''],
        ];
    }

    /** @dataProvider abandonments */
    public function testAFiberThatIsNeverResumedSettlesNothing(string $then, string $output): void
    {
        $worker = self::worker($queue = $this->queueOf(['job']), <<<'PHP'
            $fiber = new Fiber(fn () => $vb->consume($queue, fn () => Fiber::suspend(), retry: []));
            $fiber->start();
            PHP . $then);

        self::assertEndsCleanly($worker);
        self::assertSame($output, $worker->output());
        self::assertLeft(['job'], $queue);
        self::assertDead([], $queue);
    }
}
