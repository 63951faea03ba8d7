<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

/** A child process whose output is kept in files. It is ended with this object. */
final class Process
{
    public readonly int $pid;
    /** @var resource */
    private $handle;
    private readonly string $directory;
    private readonly int $parent;
    private ?int $status = null;

    /**
     * @param list<string> $command
     * @param array<string, string> $environment Added to this process's own.
     * @param list<resource> $sockets Its descriptors from 3 on.
     */
    public function __construct(
        private readonly array $command,
        array $environment = [],
        string $input = '',
        array $sockets = [],
    ) {
        $this->directory = Sandbox::newDirectory('process');
        file_put_contents("$this->directory/in", $input);
        $streams = [
            ['file', "$this->directory/in", 'r'],
            ['file', "$this->directory/out", 'a'],
            ['file', "$this->directory/err", 'a'],
            ...$sockets,
        ];
        $this->handle = proc_open($command, $streams, $pipes, null, $environment + getenv());
        $this->parent = getmypid();
        $this->pid = $this->poll()['pid'];
    }

    public function __destruct()
    {
        if (getmypid() === $this->parent) {
            $this->stop();
        }
    }

    /** Runs a command that has to succeed, and returns its output. */
    public static function run(array $command, array $environment = [], string $input = '', float $seconds = 60): string
    {
        $process = new self($command, $environment, $input);
        if ($process->wait($seconds) !== 0) {
            throw new \RuntimeException("Failed: {$process->describe()}");
        }
        return $process->output();
    }

    public function isRunning(): bool
    {
        return $this->status === null && $this->poll()['running'];
    }

    public function signal(int $signal): void
    {
        $this->isRunning() && posix_kill($this->pid, $signal);
    }

    /** Returns the exit status, or 128 plus the signal that ended it. */
    public function wait(float $seconds = 30): int
    {
        $this->await(fn () => !$this->isRunning(), 'the end', $seconds);
        return $this->status;
    }

    public function stop(): void
    {
        $this->signal(SIGTERM);
        $this->signal(SIGCONT);
        try {
            $this->wait(2);
        } catch (\RuntimeException) {
            $this->signal(SIGKILL);
            $this->wait();
        }
    }

    public function waitForOutput(string $text, float $seconds = 15): void
    {
        $this->await(fn () => str_contains($this->output(), $text), "the output '$text'", $seconds);
    }

    public function waitForPort(int $port): void
    {
        $this->await(fn () => Sandbox::isListening($port), "port $port", 15);
    }

    public function output(): string
    {
        return file_get_contents("$this->directory/out");
    }

    public function errors(): string
    {
        return file_get_contents("$this->directory/err");
    }

    public function describe(): string
    {
        $status = $this->isRunning() ? 'running' : "status $this->status";
        $printed = substr($this->output(), -2000) . substr($this->errors(), -2000);
        return implode(' ', $this->command) . " ($status)\n$printed";
    }

    private function await(callable $condition, string $what, float $seconds): void
    {
        try {
            Wait::until(fn () => $condition() || !$this->isRunning(), $what, $seconds);
        } catch (\RuntimeException) {
            // Reported below, with what the process printed.
        }
        $condition() || throw new \RuntimeException("Waited in vain for $what of {$this->describe()}");
    }

    /** PHP gives the exit status only to the first call that sees it. */
    private function poll(): array
    {
        $state = proc_get_status($this->handle);
        if (!$state['running']) {
            $this->status ??= $state['signaled'] ? 128 + $state['termsig'] : $state['exitcode'];
        }
        return $state;
    }
}
