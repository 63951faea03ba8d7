<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Gateway;

use VorpalBunny\Tests\Rig\HttpMessage;

/** One HTTP connection that speaks the plugin's plain protocol, as a client other than ours would. */
final class RpcClient
{
    public const FACTORY = '/rpc/rabbitmq';

    /** @var resource */
    public readonly mixed $socket;
    /** The session's, once open() has succeeded. */
    public string $path = self::FACTORY;

    public function __construct(private readonly int $port, private readonly string $host = '127.0.0.1')
    {
        $this->socket = stream_socket_client("tcp://$host:$port");
        stream_set_timeout($this->socket, 15);
    }

    public static function withSession(int $port, mixed ...$login): self
    {
        $reply = ($client = new self($port))->open(...$login);
        return isset($reply['result']) ? $client : throw new \RuntimeException(json_encode($reply));
    }

    public static function request(string $procedure, array $parameters): string
    {
        return json_encode(['version' => '1.1', 'id' => 1, 'method' => $procedure, 'params' => $parameters]);
    }

    /** @param array<int, mixed> $properties By position. */
    public static function publishRequest(
        string $key,
        string $body,
        string $exchange = '',
        array $properties = [],
    ): string {
        $properties = array_replace(array_fill(0, 14, null), $properties);
        return self::request('cast', ['basic.publish', [0, $exchange, $key, true, false], $body, $properties]);
    }

    /** The gateway's own `publish`, with a mandatory message without properties for each routing key. */
    public static function batchRequest(string $exchange, array $keys): string
    {
        $short = fn (string $text) => chr(strlen($text)) . $text;
        $record = fn (string $key) => $short($exchange) . $short($key) . pack('CNnNa', 1, 2, 0, 1, 'x');
        return self::request('publish', []) . "\n" . implode(array_map($record, $keys));
    }

    public function open(
        string $user = 'guest',
        string $password = 'guest',
        int $idle = 300,
        string $vhost = '/',
    ): array {
        $reply = $this->post(self::request('open', [$user, $password, $idle, $vhost]), self::FACTORY)->json();
        $this->path = isset($reply['result']) ? "/rpc/{$reply['result']['service']}" : $this->path;
        return $reply;
    }

    public function invoke(string $procedure, mixed ...$parameters): array
    {
        return $this->post(self::request($procedure, $parameters))->json();
    }

    public function publish(string $key, string $body = 'x', string $exchange = '', array $properties = []): array
    {
        return $this->post(self::publishRequest($key, $body, $exchange, $properties))->json();
    }

    public function post(string $body, ?string $path = null, array $headers = []): HttpMessage
    {
        $this->send($body, $path, $headers);
        return $this->response();
    }

    public function get(string $path): HttpMessage
    {
        $this->write("GET $path HTTP/1.1\r\nHost: $this->host:$this->port\r\n\r\n");
        return $this->response();
    }

    /** Posts without waiting for the response. */
    public function send(string $body, ?string $path = null, array $headers = []): void
    {
        $this->write($this->head(strlen($body), $path, $headers) . $body);
    }

    /** @param ?int $length Null for a chunked body. */
    public function head(?int $length, ?string $path = null, array $headers = []): string
    {
        $headers += ['Host' => "$this->host:$this->port", 'Content-Type' => 'application/json']
            + ($length === null ? ['Transfer-Encoding' => 'chunked'] : ['Content-Length' => $length]);
        $lines = array_map(fn (string $name) => "$name: $headers[$name]\r\n", array_keys($headers));
        return 'POST ' . ($path ?? $this->path) . " HTTP/1.1\r\n" . implode($lines) . "\r\n";
    }

    /** The gateway may refuse a request, and close, before all of it is written. */
    public function write(string $bytes): void
    {
        @fwrite($this->socket, $bytes);
    }

    public function response(): HttpMessage
    {
        return HttpMessage::read($this->socket) ?? throw new \RuntimeException('The gateway did not answer');
    }
}
