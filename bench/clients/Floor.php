<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Clients;

/**
 * What no client can beat: one write of frames made in advance, and one read, on a channel that is
 * already open. It sends no headers.
 */
final class Floor extends Client
{
    private const FRAME_MAX = 131072;
    private const ACK = "\x01\x00\x01\x00\x00\x00\x0d\x00\x3c\x00\x50";
    private const ACK_SIZE = 21;

    /** @var resource */
    private $socket;
    private string $frames;
    private int $sent = 0;

    public function __construct(string $address, string $queue, string $body)
    {
        parent::__construct($address, $queue, $body);
        $this->socket = stream_socket_client(
            str_replace('amqp:', 'tcp:', $address),
            flags: STREAM_CLIENT_CONNECT | (PHP_SAPI === 'cli' ? 0 : STREAM_CLIENT_PERSISTENT),
            context: stream_context_create(['socket' => ['tcp_nodelay' => true]]),
        );
        ftell($this->socket) || $this->openChannel();

        $this->frames = self::frame(1, 1, pack('nnxxxC', 60, 40, strlen($queue)) . "$queue\1")
            . self::frame(2, 1, pack('nxxJnCCa32J', 60, strlen($body), 0x10c0, 2, 32, self::messageId(), time()));
        foreach (str_split($body, self::FRAME_MAX - 8) as $part) {
            $this->frames .= self::frame(3, 1, $part);
        }
    }

    public function connect(): void
    {
    }

    public function publish(): void
    {
        $this->sent++;
        fwrite($this->socket, $this->frames);
        str_starts_with(fread($this->socket, self::ACK_SIZE), self::ACK) || throw new \RuntimeException('No ack');
    }

    public function publishMany(int $count): void
    {
        $this->sent += $count;
        $perWrite = intdiv(65536, strlen($this->frames)) ?: 1;
        for ($batch = str_repeat($this->frames, $perWrite); $count >= $perWrite; $count -= $perWrite) {
            fwrite($this->socket, $batch);
        }
        fwrite($this->socket, str_repeat($this->frames, $count));
        do {
            $ack = stream_get_contents($this->socket, self::ACK_SIZE);
            str_starts_with($ack, self::ACK) || throw new \RuntimeException('No ack');
        } while (unpack('J', $ack, strlen(self::ACK))[1] < $this->sent);
    }

    private function openChannel(): void
    {
        $startOk = self::frame(1, 0, pack('nnN', 10, 11, 0) . "\5PLAIN" . pack('N', 12) . "\0guest\0guest\5en_US");
        $tuneOk = self::frame(1, 0, pack('nnnNn', 10, 31, 1, self::FRAME_MAX, 0));
        $open = self::frame(1, 0, pack('nn', 10, 40) . "\1/\0\0");
        $openChannel = self::frame(1, 1, pack('nnx', 20, 10));
        $selectConfirms = self::frame(1, 1, pack('nnx', 85, 10));
        foreach (["AMQP\0\0\x09\1", $startOk, $tuneOk . $open, $openChannel, $selectConfirms] as $request) {
            fwrite($this->socket, $request);
            stream_get_contents($this->socket, unpack('x3/Nsize', stream_get_contents($this->socket, 7))['size'] + 1);
        }
    }

    private static function frame(int $type, int $channel, string $payload): string
    {
        return pack('CnN', $type, $channel, strlen($payload)) . "$payload\xce";
    }
}
