<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Sections;

use VorpalBunny\Bench\Harness\Cpu;
use VorpalBunny\Bench\Harness\PageLoad;
use VorpalBunny\Bench\Harness\Stage;
use VorpalBunny\Tests\Rig\Observer;
use VorpalBunny\Tests\Rig\Proxy;
use VorpalBunny\Tests\Symfony\App;
use VorpalBunny\Tests\Symfony\TimingHandler;

/** One application on `amqp://` and on `vorpal://`, with default settings. */
final class Symfony extends Section
{
    private const BASELINE = '`amqp://`';
    private const OURS = '`vorpal://`';
    private const QUEUE = 'bench.symfony';

    /** The bodies of a job that does nothing, and of one that notes the time. */
    private string $plain;
    private string $timed;

    public function run(): void
    {
        $proxy = new Proxy($this->stage->broker->port);
        $proxy->delay(Proxy::UP, 0.001);
        $proxy->delay(Proxy::DOWN, 0.001);
        [$near, $far] = [self::apps($this->stage->broker->port), self::apps($proxy->port)];
        $near[self::OURS]->dispatch(['plain', 'timed']);
        [$this->plain, $this->timed] = (new Observer())->bodies(self::QUEUE);

        $load = new PageLoad(1);
        $dispatches = [$this->dispatch($load, $near), $this->dispatch($load, $far)];
        $drains = [$this->consume($near, 5000), $this->consume($far, 300)];
        $idle = $this->stage->compare($near, 1, $this->idle(...));

        $version = $near[self::OURS]->evaluate('return Kernel::VERSION;');
        $this->report->text("## Symfony\n\nSymfony $version with default settings, a classic queue and an empty job."
            . ' Only our dispatch is confirmed. "Far" is 1 ms each way. The idle worker has two transports.');
        $rows = array_map(fn (string $name) => [
            $name,
            $dispatches[0][$name]['latency'],
            $dispatches[1][$name]['latency'],
            $drains[0][$name]['rate'],
            $drains[1][$name]['rate'],
            $idle[$name]['wake'],
            $idle[$name]['cpu'],
        ], array_keys($near));
        $this->report->table(
            ['Transport', 'Dispatch in FPM, µs', 'Far', 'Messages/s', 'Far', 'Idle: wakes in, ms', 'CPU, ms a minute'],
            $rows,
        );
        $this->report->ratios([
            ['One dispatch', self::ratio($dispatches[0], 'latency', self::BASELINE, self::OURS), '5 or more'],
            ['One dispatch, far', self::ratio($dispatches[1], 'latency', self::BASELINE, self::OURS), '7 or more'],
            ['`messenger:consume`', self::ratio($drains[0], 'rate', self::OURS, self::BASELINE), '2 or more'],
            ['`messenger:consume`, far', self::ratio($drains[1], 'rate', self::OURS, self::BASELINE), '8 or more'],
        ]);
    }

    /** @return array<string, App> */
    private static function apps(int $port): array
    {
        $handler = ['arguments' => ['%kernel.project_dir%'], 'tags' => ['messenger.message_handler']];
        $services = [TimingHandler::class => $handler];
        return array_map(function (string $scheme) use ($port, $services): App {
            $dsn = "$scheme://guest:guest@127.0.0.1:$port/%%2f/" . self::QUEUE;
            $app = new App(['transports' => ['async' => $dsn, 'first' => "$dsn.first"]], $services);
            $app->run('messenger:setup-transports');
            return $app;
        }, [self::BASELINE => 'amqp', self::OURS => 'vorpal']);
    }

    /** @param array<string, App> $apps */
    private function dispatch(PageLoad $load, array $apps): array
    {
        $turn = function (App $app) use ($load): array {
            $query = ['directory' => $app->directory];
            $times = $load->run(dirname(__DIR__) . '/symfony-request.php', $query, $this->stage->sized(0.4));
            $this->stage->verify(self::QUEUE, count($times));
            return ['latency' => Stage::median($times) / 1e3];
        };
        // Opens our session, and fills opcache.
        array_map($turn, $apps);
        return $this->stage->compare($apps, 5, $turn);
    }

    /**
     * From the first handler's call to the last.
     *
     * @param array<string, App> $apps
     * @param int $theirs How many messages the baseline gets. Ours gets more, so that the turns are about as long.
     */
    private function consume(array $apps, int $theirs): array
    {
        return $this->stage->compare($apps, 3, function (App $app) use ($apps, $theirs): array {
            $count = $this->stage->sized($app === $apps[self::OURS] ? 10_000 : $theirs);
            $bodies = [$this->timed, ...array_fill(0, $count - 2, $this->plain), $this->timed];
            (new Observer())->publish(self::QUEUE, $bodies);
            $app->run("messenger:consume async --limit=$count");
            $this->stage->verify(self::QUEUE, 0);
            $this->stage->arrived += $count;
            [$first, $last] = array_slice($app->journal(), -2);
            return ['rate' => ($count - 1) / ($last - $first) * 1e9];
        });
    }

    /** The wake-up is from just before a publish to the second transport until its handler is called. */
    private function idle(App $app): array
    {
        $bunny = new \VorpalBunny(Stage::AMQP);
        $worker = $app->start('messenger:consume first async');
        $wakes = [];
        for ($left = 1 + $this->stage->sized(9); $left > 0; $left--) {
            usleep(random_int(50_000, 1_050_000));
            [$runs, $sentAt] = [count($app->journal()), hrtime(true)];
            $bunny->publish('', self::QUEUE, $this->timed);
            $app->waitFor($runs + 1);
            $wakes[] = ($app->journal()[$runs] - $sentAt) / 1e6;
        }
        usleep(100_000);
        [$seconds, $cpu] = [$this->stage->sized(5.0), Cpu::microseconds($worker->pid)];
        usleep((int) ($seconds * 1e6));
        $cpu = Cpu::microseconds($worker->pid) - $cpu;
        // The first message also waited for the worker to start.
        return ['wake' => Stage::median(array_slice($wakes, 1)), 'cpu' => $cpu / 1e3 / $seconds * 60];
    }
}
