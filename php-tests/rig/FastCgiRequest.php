<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

/** One GET request, sent to FPM as a web server would send it. */
final class FastCgiRequest
{
    private const BEGIN_REQUEST = 1;
    private const END_REQUEST = 3;
    private const PARAMS = 4;
    private const STDIN = 5;
    private const STDOUT = 6;
    private const RESPONDER = 1;

    /** @var resource For stream_select(), to keep many requests in flight. */
    public readonly mixed $socket;

    public function __construct(int $port, string $script, array $query = [])
    {
        $this->socket = stream_socket_client("tcp://127.0.0.1:$port");
        fwrite($this->socket, self::encode($script, $query));
    }

    public static function encode(string $script, array $query, bool $keepConnection = false): string
    {
        $parameters = '';
        $variables = ['REQUEST_METHOD' => 'GET', 'SCRIPT_FILENAME' => $script];
        foreach ($variables + ['QUERY_STRING' => http_build_query($query)] as $name => $value) {
            $parameters .= pack('NN', strlen($name) | 1 << 31, strlen($value) | 1 << 31) . $name . $value;
        }
        return self::record(self::BEGIN_REQUEST, pack('nCx5', self::RESPONDER, (int) $keepConnection))
            . self::record(self::PARAMS, $parameters) . self::record(self::PARAMS) . self::record(self::STDIN);
    }

    /** Waits for the whole response and returns its body. */
    public function body(): string
    {
        $response = '';
        do {
            $header = (string) @stream_get_contents($this->socket, 8);
            if (strlen($header) < 8) {
                throw new \RuntimeException("The FPM worker ended or hung after sending '$response'");
            }
            ['type' => $type, 'size' => $size, 'padding' => $padding] = unpack('x/Ctype/x2/nsize/Cpadding', $header);
            $content = substr(stream_get_contents($this->socket, $size + $padding), 0, $size);
            $response .= $type === self::STDOUT ? $content : '';
        } while ($type !== self::END_REQUEST);
        fclose($this->socket);
        return explode("\r\n\r\n", $response, 2)[1] ?? '';
    }

    private static function record(int $type, string $content = ''): string
    {
        return pack('CCnnx2', 1, $type, 1, strlen($content)) . $content;
    }
}
