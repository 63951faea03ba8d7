<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Faults;

use VorpalBunny\Tests\Rig\{Php, Proxy, Route};

/** A child has sessions of its own, and leaves its parent's alone. */
final class ForkTest extends FaultTestCase
{
    /** @dataProvider routes */
    public function testChildrenPublishAndExitWhileTheirParentPublishes(Route $route): void
    {
        $this->proxy = new Proxy(self::port($route));

        Php::run(<<<'PHP'
            $bunny = new VorpalBunny($url);
            $hundred = fn (string $who) => array_map(fn ($n) => $bunny->publish('', $queue, "$who$n"), range(1, 100));
            $bunny->publish('', $queue, 'first');
            foreach (['a', 'b', 'c', 'd'] as $child) {
                if (pcntl_fork() === 0) {
                    $hundred($child);
                    exit;
                }
            }
            $hundred('parent');
            while (pcntl_wait($status) > 0) {
                $status === 0 || throw new Exception("A child ended with $status");
            }
            $bunny->publish('', $queue, 'last');
            PHP, ['url' => self::url($route, via: $this->proxy), 'queue' => $queue = $this->queue()]);

        $hundreds = array_map(fn (string $who) => self::numbers(100, $who), ['a', 'b', 'c', 'd', 'parent']);
        $messages = self::observer()->drain($queue);
        $bodies = array_map(fn ($message) => $message->getBody(), $messages);
        self::assertEqualsCanonicalizing(array_merge(['first', 'last'], ...$hundreds), $bodies);
        self::assertCount(502, array_unique(array_map(fn ($message) => $message->get('message_id'), $messages)));
        self::assertSame(5, $this->proxy->accepted(), 'One connection for each process');
    }

    /** @dataProvider routes */
    public function testAChildThatOnlyExitsSaysNothingOnItsParentsConnection(Route $route): void
    {
        $this->proxy = new Proxy(self::port($route));

        $seen = Php::evaluate(<<<'PHP'
            $bunny = new VorpalBunny($url);
            $bunny->publish('', $queue, 'before');
            if (pcntl_fork() === 0) {
                exit(count(array_filter(array_column(VorpalBunny::sessions(), 'connected'))));
            }
            pcntl_wait($status);
            $bunny->publish('', $queue, 'after');
            return [$status, VorpalBunny::sessions()[0]['opened']];
            PHP, ['url' => self::url($route, via: $this->proxy), 'queue' => $queue = $this->queue()]);

        self::assertSame([0, 1, 1], [...$seen, $this->proxy->accepted()]);
        self::assertQueueHolds(['before', 'after'], $queue);
    }

    /** @dataProvider routes */
    public function testADaemonOutlivesTheTwoProcessesThatStartedIt(Route $route): void
    {
        Php::run(<<<'PHP'
            $bunny = new VorpalBunny($url);
            foreach (['starter', 'middle'] as $who) {
                $bunny->publish('', $queue, $who);
                $parent = getmypid();
                pcntl_fork() && exit;
                while (posix_getppid() === $parent) {
                    usleep(1000);
                }
            }
            $bunny->publish('', $queue, 'daemon');
            PHP, ['url' => self::url($route), 'queue' => $queue = $this->queue()]);

        self::observer()->waitForCount($queue, 3);
        self::assertQueueHolds(['starter', 'middle', 'daemon'], $queue);
    }

    public function testAHandlerMayForkAChildForEachJob(): void
    {
        self::observer()->publish($jobs = $this->queue(), self::numbers(20));

        $redelivered = Php::evaluate(<<<'PHP'
            $bunny = new VorpalBunny($url);
            $bunny->consume($jobs, function ($job) use ($bunny, $results, &$redelivered) {
                $redelivered += (int) $job->redelivered;
                pcntl_fork() ? pcntl_wait($status) : exit((int) !$bunny->publish('', $results, $job->body));
            }, limit: 20, seconds: 30);
            return $redelivered;
            PHP, ['url' => self::url() . '?heartbeat=1', 'jobs' => $jobs, 'results' => $results = $this->queue()]);

        self::assertSame(0, $redelivered);
        self::assertQueueHolds(self::numbers(20), $results);
        self::assertQueueHolds([], $jobs);
    }

    public function testAChildCanNeitherSettleNorTakeItsParentsDeliveries(): void
    {
        self::observer()->publish($queue = $this->queue(), ['held', 'prefetched']);

        $next = Php::evaluate(<<<'PHP'
            $subscription = (new VorpalBunny($url))->subscribe($queue);
            $held = $subscription->next(10);
            if (pcntl_fork() === 0) {
                foreach ([$held->ack(...), fn () => $subscription->next(0.2)?->ack()] as $meddle) {
                    try {
                        $meddle();
                    } catch (Throwable) {
                        // Telling it so is as good as doing nothing.
                    }
                }
                exit($held->settlement() === null ? 0 : 1);
            }
            pcntl_wait($status);
            return [$status, $subscription->next(10)->body];
            PHP, ['url' => self::url(), 'queue' => $queue]);

        self::assertSame([0, 'prefetched'], $next);
        self::observer()->waitForCount($queue, 2);
        self::assertQueueHolds(['held', 'prefetched'], $queue);
    }
}
