<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Consuming;

use VorpalBunny\Tests\Rig\{Fpm, Memory, Php, Size, Wait};

final class LeakTest extends ConsumingTestCase
{
    /** Each takes $count messages from $queue. */
    public static function loops(): array
    {
        $many = Size::of(40_000, 1_000_000);
        return [
            'consume' => [$many, '$vb->consume($queue, $read, limit: $count, on_tick: fn () => [$count]);'],
            'listen' => [$many, <<<'PHP'
                (new VorpalBunny\Dispatcher($vb, ''))->on('#', $read)->listen($queue, limit: $count);
                PHP],
            'next' => [$many, <<<'PHP'
                for ($subscription = $vb->subscribe($queue, 200); $count--; $delivery->ack()) {
                    $read($delivery = $subscription->next(15));
                }
                PHP],
            'failing handlers' => [Size::of(1000, 50_000), <<<'PHP'
                $fail = fn () => throw new LogicException(str_repeat('e', 2000));
                $vb->consume($queue, $fail, limit: $count, on_error: fn () => null);
                PHP],
            'a run for each message' => [Size::of(300, 10_000), <<<'PHP'
                while ($count--) {
                    $vb->consume($queue, $read, limit: 1);
                }
                PHP],
        ];
    }

    public static function fatalErrors(): array
    {
        return [
            'memory_limit in next()' => ['ini_set("memory_limit", "6M"); $vb->subscribe($queue)->next(10);'],
            'while consume() is suspended' => [<<<'PHP'
                $fiber = new Fiber(fn () => $vb->consume($queue, fn () => Fiber::suspend()));
                $fiber->start();
                eval('class VorpalBunny {}');
                PHP],
        ];
    }

    /** @dataProvider fatalErrors */
    public function testAFatalErrorLeaksNeitherABodyNorAConnection(string $code): void
    {
        [$fpm, $user, $queue] = [new Fpm(), self::user(), $this->queueOf([str_repeat('x', 6 << 20)])];
        $start = Php::define(['url' => self::url(user: $user), 'queue' => $queue]) . '$vb = new VorpalBunny($url);';
        $page = $fpm->page($start . $code);
        [$pid] = Wait::until($fpm->workerPids(...), 'the worker');
        $after = function (int $requests) use ($fpm, $page, $pid, $user): int {
            array_map(fn () => $fpm->get($page), range(1, $requests));
            Wait::until(fn () => !self::broker()->admin()->connections($user), 'the connections to close');
            return Memory::of($pid);
        };

        [$warm, $later] = [$after(4), $after(12)];

        self::assertSame([$pid], $fpm->workerPids());
        self::assertLessThan(24 << 20, $later - $warm);
    }

    /** @dataProvider loops */
    public function testLeaksNothing(int $count, string $loop): void
    {
        $queue = $this->queueOf([]);
        self::observer()->declareQueue("$queue.dead", ['x-max-length' => 1]);

        [$warm, $after] = Memory::marks(<<<PHP
            \$vb = new VorpalBunny(\$url, call_timeout: 30);
            \$read = fn (\$delivery) => [\$delivery->json(), \$delivery->headers, \$delivery->properties];
            foreach ([intdiv(\$total, 10), \$total] as \$count) {
                for (\$n = 0; \$n < \$count; \$n++) {
                    \$headers = ['n' => [\$n, "\$n", new DateTime()]];
                    \$vb->publishDeferred('', \$queue, "[\$n]", ['delivery_mode' => 1, 'headers' => \$headers]);
                    \$n % 200 || \$vb->flush();
                }
                \$vb->flush();
                $loop
                \$mark();
            }
            PHP, ['url' => self::url(), 'queue' => $queue, 'total' => $count]);

        // Buffers vary by half of this. One malloc() leaked for each of 40,000 messages is over twice it.
        self::assertLessThan(512 << 10, $after - $warm);
    }
}
