<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

use VorpalBunny\Tests\Rig\Fpm;
use VorpalBunny\Tests\Rig\Php;
use VorpalBunny\Tests\Rig\Process;
use VorpalBunny\Tests\Rig\Sandbox;
use VorpalBunny\Tests\Rig\Wait;

/** An FPM pool and its visitors. Each visitor is a process, so the load goes on while a fault is being made. */
final class Site
{
    public const ROUTES = ['amqp', 'gateway'];
    private const VISITORS_PER_ROUTE = 6;

    public readonly Fpm $fpm;
    private readonly string $directory;
    /** @var list<Process> */
    private array $visitors = [];

    public function __construct()
    {
        $this->directory = Sandbox::newDirectory('site');
        $this->configure('');
        $workers = count(self::ROUTES) * self::VISITORS_PER_ROUTE;
        $this->fpm = new Fpm($workers, pool: "include = $this->directory/more.conf");
    }

    /** Gives the addresses that requests use from now on. */
    public function publishTo(string $amqp, string $gateway): void
    {
        file_put_contents("$this->directory/next.json", json_encode(compact(self::ROUTES)));
        rename("$this->directory/next.json", "$this->directory/addresses.json");
    }

    /**
     * @param list<class-string<Visit>> $visits
     * @param list<string> $queues Each visitor takes them by turns, and makes each kind of visit to each.
     */
    public function open(int $seed, array $visits, string $ledger, array $queues): void
    {
        $shared = ['autoload' => dirname(__DIR__) . '/autoload.php', 'page' => __DIR__ . '/page.php'];
        $shared += ['port' => $this->fpm->port, 'closed' => "$this->directory/closed"];
        $query = compact('seed', 'ledger') + ['addresses' => "$this->directory/addresses.json"];
        foreach (self::ROUTES as $route) {
            foreach (range(1, self::VISITORS_PER_ROUTE) as $visitor) {
                $this->visitors[] = Php::start(<<<'PHP'
                    require $autoload;
                    for ($number = 1; !file_exists($closed); $number++) {
                        $query['name'] = "$route.$visitor.$number";
                        $query['queue'] = $queues[$number % count($queues)];
                        $query['visit'] = $visits[intdiv($number, count($queues)) % count($visits)];
                        try {
                            (new VorpalBunny\Tests\Rig\FastCgiRequest($port, $page, compact('route') + $query))->body();
                        } catch (Throwable) {
                            // Some faults kill workers.
                        }
                        usleep(40_000);
                    }
                    PHP, $shared + compact('query', 'route', 'visitor', 'visits', 'queues'));
            }
        }
    }

    /** Returns once the last request has ended. */
    public function close(): void
    {
        touch("$this->directory/closed");
        array_map(fn (Process $visitor) => $visitor->wait(90), $this->visitors);
    }

    public function signalVisitors(int $signal): void
    {
        array_map(fn (Process $visitor) => $visitor->signal($signal), $this->visitors);
    }

    /** @param string $pool Further lines for the pool from now on. */
    public function reload(string $pool = ''): void
    {
        $starts = fn () => substr_count($this->log(), 'ready to handle connections');
        $before = $starts();
        $this->configure($pool);
        $this->fpm->process->signal(SIGUSR2);
        Wait::until(fn () => $starts() > $before, 'FPM to reload', 30);
    }

    /** @return list<string> What PHP logged, and the deaths of workers that no fault accounts for. */
    public function trouble(): array
    {
        preg_match_all('/^.*exited on signal \d+ \(SIG(?!KILL|TERM|QUIT).*$/m', $this->log(), $crashes);
        $logged = array_filter(explode("\n", $this->fpm->errors()));
        // A failure that waits 2 s for its flush() is logged as well as thrown, and what is thrown is checked.
        return [...$crashes[0], ...preg_grep('/a deferred message failed/', $logged, PREG_GREP_INVERT)];
    }

    private function configure(string $pool): void
    {
        file_put_contents("$this->directory/more.conf", "[global]\nerror_log = $this->directory/log\n[pool]\n$pool\n");
    }

    private function log(): string
    {
        return file_get_contents("$this->directory/log");
    }
}
