<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

/** A test's handle on a PeerServer in another process, which is ended with this object. */
final class Peer
{
    private readonly string $control;
    private readonly Process $process;

    /** @param class-string<PeerServer> $server */
    public function __construct(string $server, int $port, mixed ...$arguments)
    {
        $this->control = 'unix://' . Sandbox::newDirectory('peer') . '/control';
        $this->process = Php::start('require $autoload; (new $server(...$arguments))->serve($port, $control);', [
            'autoload' => dirname(__DIR__) . '/autoload.php',
            'control' => $this->control,
        ] + compact('server', 'arguments', 'port'));
        $this->process->waitForPort($port);
    }

    /** Calls a public method of the server. It has taken effect on return. */
    public function call(string $method, mixed ...$arguments): mixed
    {
        $socket = @stream_socket_client($this->control) ?: throw new \RuntimeException($this->process->describe());
        fwrite($socket, serialize([$method, $arguments]));
        stream_socket_shutdown($socket, STREAM_SHUT_WR);
        return unserialize(stream_get_contents($socket) ?: throw new \RuntimeException($this->process->describe()));
    }
}
