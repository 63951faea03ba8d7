<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Clients;

/**
 * The old plugin's protocol with none of the gateway's additions, as the 2011 class speaks it: curl,
 * a new TCP connection in each request, and a session that was opened earlier. Its address is the session's.
 */
final class PluginProtocol extends Client
{
    /** Returns the address of a new session. */
    public static function openSession(string $gateway): string
    {
        return "$gateway/rpc/" . self::post("$gateway/rpc/rabbitmq", 'open', ['guest', 'guest', 300, '/'])['service'];
    }

    public function connect(): void
    {
    }

    public function publish(): void
    {
        $properties = array_replace(array_fill(0, 14, null), [3 => 2, 8 => self::messageId(), 9 => time()]);
        $arguments = [0, '', $this->queue, true, false];
        self::post($this->address, 'cast', ['basic.publish', $arguments, $this->body, $properties]);
    }

    private static function post(string $url, string $method, array $params): array
    {
        $curl = curl_init($url);
        curl_setopt_array($curl, [
            CURLOPT_POSTFIELDS => json_encode(['version' => 1.1, 'id' => 1, 'method' => $method, 'params' => $params]),
            CURLOPT_HTTPHEADER => ['Content-Type: application/json'],
            CURLOPT_RETURNTRANSFER => true,
            CURLOPT_PROXY => '',
        ]);
        $reply = (string) curl_exec($curl);
        return json_decode($reply, true)['result'] ?? throw new \RuntimeException("The gateway answered '$reply'");
    }
}
