<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Harness;

use VorpalBunny\Tests\Rig\FastCgiRequest;
use VorpalBunny\Tests\Rig\Fpm;

/**
 * An FPM pool that is kept busy. Each worker has a connection that stays open, as under nginx's
 * fastcgi_keep_conn, so that the load takes little of the CPU that it shares with the contenders.
 */
final class PageLoad
{
    private const END_REQUEST = "\1\3\0\1\0\x08";

    private readonly Fpm $fpm;
    /** @var list<resource> */
    private array $sockets = [];

    public function __construct(int $workers)
    {
        // A prefetch count of 0 spares ext-amqp's channels what it can of their set-up.
        $ini = ['opcache.validate_timestamps' => 0, 'opcache.file_update_protection' => 0, 'amqp.prefetch_count' => 0];
        $this->fpm = new Fpm($workers, $ini + ['display_errors' => 'On', 'html_errors' => 'Off']);
        while ($workers--) {
            $this->sockets[] = stream_socket_client("tcp://127.0.0.1:{$this->fpm->port}");
        }
    }

    /** @return list<int> What each request printed. Every worker serves at least one. */
    public function run(string $page, array $query, float $seconds): array
    {
        $request = FastCgiRequest::encode($page, $query, keepConnection: true);
        $end = hrtime(true) + $seconds * 1e9;
        $busy = $this->sockets;
        array_map(fn (mixed $socket) => fwrite($socket, $request), $busy);
        $received = array_fill(0, count($busy), '');
        $printed = [];
        while ($ready = $busy) {
            stream_select($ready, $none, $none, 60) || throw new \RuntimeException('No worker answered for 60 s');
            foreach ($ready as $worker => $socket) {
                $received[$worker] .= fread($socket, 8192) ?: throw new \RuntimeException('A worker died');
                if (!str_contains($received[$worker], self::END_REQUEST)) {
                    continue;
                }
                preg_match('/\r\n\r\n(\d+)[\0\1]/', $received[$worker], $body)
                    || throw new \RuntimeException("The page failed: $received[$worker]");
                $printed[] = (int) $body[1];
                $received[$worker] = '';
                if (hrtime(true) < $end) {
                    fwrite($socket, $request);
                } else {
                    unset($busy[$worker]);
                }
            }
        }
        return $printed;
    }
}
