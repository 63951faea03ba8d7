<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Sections;

use VorpalBunny\Bench\Clients\LaravelAmqplibQueue;
use VorpalBunny\Bench\Harness\Cpu;
use VorpalBunny\Bench\Harness\LaravelStamp;
use VorpalBunny\Bench\Harness\PageLoad;
use VorpalBunny\Bench\Harness\Stage;
use VorpalBunny\Tests\Laravel\App;
use VorpalBunny\Tests\Rig\Observer;
use VorpalBunny\Tests\Rig\Proxy;

/** Laravel's `dispatch()` and `queue:work`, with default settings, on our driver and on the usual kind. */
final class Laravel extends Section
{
    private const BASELINE = 'php-amqplib driver';
    private const DRIVERS = [self::BASELINE => 'amqplib', self::AMQP => 'vorpal'];

    private string $queue;
    /** @var array<int, string> The payloads of a LaravelStamp that does nothing, and of one that notes the time. */
    private array $payloads;

    public function run(): void
    {
        $this->queue = $this->stage->queue();
        $near = $this->apps($this->stage->broker->port);
        $stamp = LaravelStamp::class;
        $version = $near[self::AMQP]->evaluate("dispatch(new $stamp()); dispatch(new $stamp(true));
            return \$app->version();");
        $this->payloads = (new Observer())->bodies($this->queue);

        $proxy = new Proxy($this->stage->broker->port);
        $proxy->delay(Proxy::UP, 0.001);
        $proxy->delay(Proxy::DOWN, 0.001);
        $far = $this->apps($proxy->port);
        $dispatch = [$this->dispatch($near), $this->dispatch($far)];
        $work = [$this->work($near, 3000), $this->work($far, 300)];
        $idle = $this->stage->compare($near, 1, $this->idle(...));

        $this->report->text("## Laravel\n\nLaravel $version with default settings, a classic queue and an empty job."
            . ' Only our dispatch is confirmed. "Far" is 1 ms each way. The idle worker has two queues.');
        $row = fn (string $name) => [
            $name,
            ...array_column(array_column($dispatch, $name), 'latency'),
            ...array_column(array_column($work, $name), 'rate'),
            ...array_values($idle[$name]),
        ];
        $this->report->table(
            ['Driver', 'Dispatch in FPM, µs', 'Far', 'Jobs/s', 'Far', 'Idle: wakes in, ms', 'CPU, ms a minute'],
            array_map($row, array_keys(self::DRIVERS)),
        );
        $this->report->ratios([
            ['One dispatch', self::ratio($dispatch[0], 'latency', self::BASELINE, self::AMQP), '3×'],
            ['One dispatch, far', self::ratio($dispatch[1], 'latency', self::BASELINE, self::AMQP), '5×'],
            ['`queue:work`', self::ratio($work[0], 'rate', self::AMQP, self::BASELINE), '1.5×'],
            ['`queue:work`, far', self::ratio($work[1], 'rate', self::AMQP, self::BASELINE), '8×'],
        ]);
    }

    /** @return array<string, App> */
    private function apps(int $port): array
    {
        $booted = 'require_once "' . dirname(__DIR__) . '/autoload.php";
            $app["queue"]->addConnector("amqplib", fn () => new ' . LaravelAmqplibQueue::class . '());';
        $connection = ['queue' => $this->queue, 'hosts' => [['port' => $port]]];
        return array_map(fn (string $driver) => new App(['driver' => $driver] + $connection, $booted), self::DRIVERS);
    }

    /** Times `dispatch()` alone, in a request that has booted the application. */
    private function dispatch(array $apps): array
    {
        $load = new PageLoad(1);
        $turn = function (App $app) use ($load): array {
            $times = $load->run("$app->path/page.php", [], $this->stage->sized(0.4));
            $this->stage->verify($this->queue, count($times));
            return ['latency' => Stage::median($times) / 1e3];
        };
        foreach ($apps as $app) {
            $app->write('page.php', "<?php {$app->boot()} \$job = new " . LaravelStamp::class . '();
                $start = hrtime(true); dispatch($job); echo hrtime(true) - $start;');
            $turn($app);
        }
        return $this->stage->compare($apps, 5, $turn);
    }

    /** From the first job to the last. Ours gets more jobs, or its turn would be over too soon. */
    private function work(array $apps, int $jobs): array
    {
        return $this->stage->compare($apps, 3, function (App $app) use ($apps, $jobs): array {
            $count = $this->stage->sized($app === $apps[self::AMQP] ? max($jobs, 3000) : $jobs);
            [$plain, $noting] = $this->payloads;
            (new Observer())->publish($this->queue, [$noting, ...array_fill(0, $count - 1, $plain), $noting]);
            $app->write('storage/ran', '');
            $app->artisan('queue:work', '--max-jobs=' . $count + 1);
            $this->stage->verify($this->queue, 0);
            return ['rate' => $count / ($app->runs()[1] - $app->runs()[0]) * 1e9];
        });
    }

    /** From just before a publish to the start of its job. */
    private function idle(App $app): array
    {
        $bunny = new \VorpalBunny(Stage::AMQP);
        $app->write('storage/ran', '');
        $worker = $app->start('queue:work', "--queue={$this->stage->queue('quorum')},$this->queue");
        $wake = function () use ($app, $bunny): float {
            usleep(random_int(100_000, 400_000));
            [$before, $start] = [count($app->runs()), hrtime(true)];
            $bunny->publish('', $this->queue, $this->payloads[1]);
            $app->awaitRuns($before + 1);
            return ($app->runs()[$before] - $start) / 1e6;
        };
        // The first job waits for the worker to boot, and loads the classes.
        $wake();
        $delays = array_map($wake, range(1, $this->stage->sized(5)));
        [$seconds, $before] = [$this->stage->sized(6.0), Cpu::microseconds($worker->pid)];
        usleep((int) ($seconds * 1e6));
        $usedMs = (Cpu::microseconds($worker->pid) - $before) / 1e3;
        return ['wake' => Stage::median($delays), 'cpu' => $usedMs * 60 / $seconds];
    }
}
