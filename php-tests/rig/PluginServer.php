<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

/** The far side of Plugin: it keeps the real plugin's state, and picks the recorded reply that fits. */
final class PluginServer extends AnsweringServer
{
    private const EXISTING = ['exchange' => ['', 'events'], 'queue' => ['test']];

    /** @var array<string, object{uncommitted: ?list<string>, dead: bool}> By path. */
    private array $sessions = [];
    private array $arrived = [];
    private array $requests = [];
    private array $answers = [];

    public function arrived(): array
    {
        return $this->arrived;
    }

    public function requests(): array
    {
        return $this->requests;
    }

    public function expireSessions(): void
    {
        $this->sessions = [];
    }

    public function answer(string $method, string $bytes): void
    {
        $this->answers[$method] = $bytes;
    }

    protected function respond(mixed $client): ?string
    {
        if (!$request = HttpMessage::read($client)) {
            return null;
        }
        ['id' => $id, 'method' => $procedure, 'params' => $parameters] = $request->json();
        $method = in_array($procedure, ['call', 'cast']) ? $parameters[0] : $procedure;
        $timeout = (int) ($request->headers['x-json-rpc-timeout'] ?? 0);
        $this->requests[] = compact('method', 'parameters', 'timeout');

        $reply = $this->reply($request->path(), $method, $parameters);
        return $this->answers[$method] ?? Canned::http(json_encode(array_replace($reply, ['id' => $id])));
    }

    private function reply(string $path, string $method, array $parameters): array
    {
        if ($method === 'open') {
            return $this->open(...$parameters);
        }
        $session = $this->sessions[$path] ?? null;
        $case = match (true) {
            $method === 'system.describe' => $method,
            $session === null => 'publish on expired session',
            $method === 'basic.publish' => $this->publish($session, $parameters[1], $parameters[2]),
            $method === 'close' => $method,
            default => $this->call($session, ...$parameters),
        };
        $reply = Recording::of($case)->decodedReply();
        if ($method === 'close' || isset($reply['error'])) {
            unset($this->sessions[$path]);
        }
        return $reply;
    }

    private function open(string $user, string $password, int $timeout, string $vhost): array
    {
        $case = $password !== 'guest' ? 'open, wrong password' : ($vhost !== '/' ? 'open, missing vhost' : 'open');
        $reply = Recording::of($case)->decodedReply();
        if ($case === 'open') {
            $reply['result']['service'] = $token = strtoupper(bin2hex(random_bytes(16)));
            $this->sessions["/rpc/$token"] = (object) ['uncommitted' => null, 'dead' => false];
        }
        return $reply;
    }

    /** The reply is the same, whatever becomes of the message. */
    private function publish(object $session, array $arguments, string $body): string
    {
        [, $exchange, $routingKey] = $arguments;
        $session->dead = $session->dead || !in_array($exchange, self::EXISTING['exchange'], true);
        if (!$session->dead && $routingKey === 'test') {
            $session->uncommitted === null ? $this->arrived[] = $body : $session->uncommitted[] = $body;
        }
        return 'publish';
    }

    private function call(object $session, string $method, array $arguments): string
    {
        if ($session->dead) {
            return 'tx.commit after missing exchange';
        }
        $hasToExist = match ($method) {
            'queue.declare' => $arguments[2],
            'exchange.declare' => $arguments[3],
            default => str_starts_with($method, 'queue.'),
        };
        if ($hasToExist && !in_array($arguments[1], self::EXISTING[strtok($method, '.')], true)) {
            return 'queue.declare passive, missing';
        }
        if (str_starts_with($method, 'tx.')) {
            array_push($this->arrived, ...$session->uncommitted ?? []);
            $session->uncommitted = [];
        }
        return $method;
    }
}
