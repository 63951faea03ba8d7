<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

class Fpm extends WebServer
{
    /** @param string $pool Further lines for the pool, such as pm.max_requests. */
    public function __construct(int $workers = 1, array $ini = [], private readonly string $pool = '')
    {
        parent::__construct($workers, $ini);
    }

    public function get(string $page, array $query = []): string
    {
        return $this->send($page, $query)->body();
    }

    public function send(string $page, array $query = []): FastCgiRequest
    {
        return new FastCgiRequest($this->port, $page, $query);
    }

    /**
     * Makes a request for each query, with as many in flight as there are workers.
     *
     * @param iterable<array> $queries
     * @return \Generator<string> The bodies as they come, under the keys of their queries.
     */
    public function getMany(string $page, iterable $queries): \Generator
    {
        $inFlight = [];
        foreach ($queries as $key => $query) {
            $inFlight[$key] = $this->send($page, $query);
            if (count($inFlight) >= $this->workers) {
                yield from self::takeAnswered($inFlight);
            }
        }
        while ($inFlight) {
            yield from self::takeAnswered($inFlight);
        }
    }

    /** @return list<int> */
    public function workerPids(): array
    {
        $children = file_get_contents("/proc/{$this->process->pid}/task/{$this->process->pid}/children");
        return array_map(intval(...), preg_split('/ /', $children, flags: PREG_SPLIT_NO_EMPTY));
    }

    protected function configure(): array
    {
        file_put_contents("$this->directory/fpm.conf", <<<CONF
            error_log = $this->directory/fpm.log
            [pool]
            listen = 127.0.0.1:$this->port
            pm = static
            pm.max_children = $this->workers
            clear_env = no
            $this->pool
            CONF);
        $fpm = '/usr/sbin/php-fpm' . Sandbox::webPhpVersion();
        return [$fpm, '--nodaemonize', '--allow-to-run-as-root', '--fpm-config', "$this->directory/fpm.conf"];
    }

    /** @param array<FastCgiRequest> $inFlight */
    private static function takeAnswered(array &$inFlight): \Generator
    {
        $ready = array_map(fn (FastCgiRequest $request) => $request->socket, $inFlight);
        stream_select($ready, $none, $none, 60) || throw new \RuntimeException('No FPM worker answered for 60 s');
        foreach (array_keys($ready) as $key) {
            $request = $inFlight[$key];
            unset($inFlight[$key]);
            yield $key => $request->body();
        }
    }
}
