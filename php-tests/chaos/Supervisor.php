<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

use Random\Engine\Mt19937;
use Random\Randomizer;
use VorpalBunny\Tests\Rig\Php;
use VorpalBunny\Tests\Rig\Process;

/**
 * Keeps the workers running, and by turns restarts, kills and freezes them. It has a process of its own, so
 * this goes on while a fault is being made in the cluster. It prints each end of a worker that nothing explains.
 */
final class Supervisor
{
    private const WORKERS_PER_QUEUE = 3;
    /** What a worker exits with after one of our exceptions, which a fault may rightly cause. */
    private const BROKER_TROUBLE = 75;
    /** SIGTERM ends a worker outright if its loop has not begun. */
    private const EXPLAINED = [0, self::BROKER_TROUBLE, 128 + SIGKILL, 128 + SIGTERM];

    private readonly Randomizer $random;
    /** @var array<int, Process> */
    private array $workers = [];
    /** @var array<int, float> When each frozen worker may go on. */
    private array $thaws = [];

    /** @param list<array{kind: class-string<Worker>, queue: string, journal: string}> $queues */
    public function __construct(private readonly string $address, private readonly array $queues, int $seed)
    {
        $this->random = new Randomizer(new Mt19937($seed));
    }

    /** The main function of a worker's process. */
    public static function work(string $address, int $seed, string $kind, string $queue, string $journal): void
    {
        try {
            (new $kind($address, $queue))
                ->run(new Handler(new Journal($journal)), new Randomizer(new Mt19937($seed)));
        } catch (\VorpalBunny\Exception) {
            exit(self::BROKER_TROUBLE);
        }
    }

    /** Each argument is a path. Once there is a file at it, the workers are left in peace, or are stopped. */
    public function run(string $calm, string $stop): void
    {
        for ($turn = 0, $nextTurn = 0.0; !file_exists($stop); usleep(20_000)) {
            $this->replaceEnded();
            $this->thaw(microtime(true));
            if (microtime(true) > $nextTurn && !file_exists($calm)) {
                $this->disturb($turn++, $this->random->getInt(0, count($this->workers) - 1));
                $nextTurn = microtime(true) + $this->random->getInt(200, 800) / 1000;
            }
        }
        $this->thaw(INF);
        array_map(fn (Process $worker) => $worker->signal(SIGTERM), $this->workers);
        array_map(self::judgeEnd(...), $this->workers);
    }

    private function replaceEnded(): void
    {
        for ($slot = 0; $slot < self::WORKERS_PER_QUEUE * count($this->queues); $slot++) {
            if (isset($this->workers[$slot])) {
                if ($this->workers[$slot]->isRunning()) {
                    continue;
                }
                self::judgeEnd($this->workers[$slot]);
            }
            $arguments = ['address' => $this->address, 'seed' => $this->random->nextInt()];
            $this->workers[$slot] = Php::start('require $autoload; $class::work(...$arguments);', [
                'autoload' => dirname(__DIR__) . '/autoload.php',
                'class' => self::class,
                'arguments' => $arguments + $this->queues[$slot % count($this->queues)],
            ]);
        }
    }

    private function disturb(int $turn, int $slot): void
    {
        $signal = [SIGTERM, SIGTERM, SIGKILL, SIGTERM, SIGTERM, SIGKILL, SIGTERM, SIGSTOP][$turn % 8];
        $this->workers[$slot]->signal($signal);
        if ($signal === SIGSTOP) {
            // The longer freezes outlast the heartbeat, so the broker takes the worker's jobs back.
            $this->thaws[$slot] = microtime(true) + $this->random->getInt(1, 8);
        }
    }

    private function thaw(float $now): void
    {
        foreach (array_keys(array_filter($this->thaws, fn (float $time) => $time <= $now)) as $slot) {
            $this->workers[$slot]->signal(SIGCONT);
            unset($this->thaws[$slot]);
        }
    }

    private static function judgeEnd(Process $worker): void
    {
        if (!in_array($worker->wait(60), self::EXPLAINED, true)) {
            echo strtr($worker->describe(), "\n", ' '), "\n";
        }
    }
}
