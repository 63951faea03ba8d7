<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

/** A running vorpal-bunny-gateway. It is ended with this object. */
final class Gateway
{
    public readonly int $port;
    public Process $process;
    /** @var list<resource> */
    private readonly array $sockets;

    /**
     * @param list<string> $flags
     * @param bool $holdSocket Whether to keep the port open and pass it on, as systemd does.
     */
    public function __construct(
        private readonly string $broker = 'amqp://127.0.0.1:5672',
        private readonly array $flags = [],
        ?int $port = null,
        private readonly string $host = '127.0.0.1',
        bool $holdSocket = false,
    ) {
        $this->port = $port ?? Sandbox::freePort();
        $this->sockets = $holdSocket ? [stream_socket_server("tcp://$host:$this->port")] : [];
        $this->start();
    }

    public static function binary(): string
    {
        return getenv('VB_GATEWAY');
    }

    public function start(): void
    {
        $listen = "$this->host:$this->port";
        $command = [self::binary(), '--listen', $listen, '--broker', $this->broker, ...$this->flags];
        $this->process = new Process($command, ['LISTEN_FDS' => count($this->sockets)], sockets: $this->sockets);
        $this->process->waitForPort($this->port);
    }

    /** Returns its exit status. */
    public function stop(int $signal = SIGTERM): int
    {
        $this->process->signal($signal);
        return $this->process->wait();
    }

    public function restart(int $signal = SIGTERM): void
    {
        $this->stop($signal);
        $this->start();
    }

    public function url(string $user = 'guest', string $password = 'guest'): string
    {
        return "http://$user:$password@127.0.0.1:$this->port";
    }
}
