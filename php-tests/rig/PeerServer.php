<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

/** The event loop of a loopback server that a test scripts through a Peer. */
abstract class PeerServer
{
    public function serve(int $port, string $controlAddress): never
    {
        $control = stream_socket_server($controlAddress);
        $listener = stream_socket_server("tcp://127.0.0.1:$port", context: self::context());
        while (true) {
            [$read, $write, $seconds] = $this->interests();
            array_push($read, $control, $listener);
            stream_select($read, $write, $none, $seconds === null ? null : 0, (int) ($seconds * 1e6) ?: null);
            $this->advance($read);
            if (in_array($listener, $read, true)) {
                $this->accept(stream_socket_accept($listener));
            }
            if (in_array($control, $read, true)) {
                $this->obey(stream_socket_accept($control));
            }
        }
    }

    /** @return resource */
    public static function context(): mixed
    {
        return stream_context_create(['socket' => ['tcp_nodelay' => true, 'backlog' => 1024]]);
    }

    /** @return array{list<resource>, list<resource>, ?float} Sockets to read and to write, and the longest wait. */
    abstract protected function interests(): array;

    /** @param array<resource> $readable */
    abstract protected function advance(array $readable): void;

    /** @param resource $client */
    abstract protected function accept(mixed $client): void;

    private function obey(mixed $test): void
    {
        [$method, $arguments] = unserialize(stream_get_contents($test));
        fwrite($test, serialize($this->$method(...$arguments)));
        fclose($test);
    }
}
