<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

/** The far side of a Proxy, which documents these methods. */
final class ProxyServer extends PeerServer
{
    /** @var array<int, array{up: ProxyFlow, down: ProxyFlow}> */
    private array $links = [];
    private array $rules = [];
    private array $delays = [Proxy::UP => 0.0, Proxy::DOWN => 0.0];
    private array $pauses = [Proxy::UP => null, Proxy::DOWN => null];
    private array $turns = [];
    private int $accepted = 0;
    private int $triggered = 0;

    public function __construct(private readonly int $serverPort)
    {
    }

    public function now(string $action, string $direction): void
    {
        if ($action === Proxy::HOLD || $action === Proxy::STALL) {
            $this->pauses[$direction] = $action;
        }
        foreach ($this->links as $link) {
            $link[$direction]->act($action);
        }
        $this->advance([]);
    }

    public function at(array $rule): void
    {
        $this->rules[] = $rule;
    }

    public function triggered(): int
    {
        return $this->triggered;
    }

    public function delay(string $direction, float $seconds): void
    {
        $this->delays[$direction] = $seconds;
    }

    public function release(): void
    {
        $this->rules = [];
        $this->pauses = [Proxy::UP => null, Proxy::DOWN => null];
        array_walk_recursive($this->links, fn (ProxyFlow $flow) => $flow->release());
    }

    public function accepted(): int
    {
        return $this->accepted;
    }

    public function turns(): array
    {
        return array_splice($this->turns, 0);
    }

    protected function interests(): array
    {
        [$read, $write, $wait] = [[], [], null];
        array_walk_recursive($this->links, function (ProxyFlow $flow) use (&$read, &$write, &$wait): void {
            $flow->isReading() && $read[] = $flow->from;
            $due = $flow->secondsUntilDue();
            if ($due === 0.0) {
                $write[] = $flow->to;
            } elseif ($due !== null) {
                $wait = min($wait ?? $due, $due);
            }
        });
        return [$read, $write, $wait];
    }

    protected function advance(array $readable): void
    {
        foreach ($this->links as $id => $link) {
            foreach ($link as $direction => $flow) {
                in_array($flow->from, $readable, true) && $this->read($flow, $direction);
                if ($ending = $flow->write()) {
                    $this->close($id, $ending);
                    break;
                }
            }
        }
    }

    protected function accept(mixed $client): void
    {
        $this->accepted++;
        if ($server = @stream_socket_client("tcp://127.0.0.1:$this->serverPort", context: self::context())) {
            $link = [Proxy::UP => new ProxyFlow($client, $server), Proxy::DOWN => new ProxyFlow($server, $client)];
            foreach (array_filter($this->pauses) as $direction => $action) {
                $link[$direction]->act($action);
            }
            $this->links[] = $link;
        }
    }

    private function read(ProxyFlow $flow, string $direction): void
    {
        $bytes = $flow->read($this->delays[$direction]);
        $this->record($direction, $bytes);
        foreach ($this->rules as &$rule) {
            $applies = $bytes !== '' && $rule['times'] && $rule['direction'] === $direction && !$flow->isActedOn();
            if ($applies && ($start = strpos($bytes, $rule['marker'])) !== false) {
                $flow->act($rule['action'], $start + $rule['offset'] - strlen($bytes));
                $rule['times']--;
                $this->triggered++;
            }
        }
    }

    private function record(string $direction, string $bytes): void
    {
        if ($bytes === '' || count($this->turns) >= 1000) {
            return;
        }
        if (($this->turns[count($this->turns) - 1][0] ?? null) !== $direction) {
            $this->turns[] = [$direction, ''];
        }
        $turn = &$this->turns[count($this->turns) - 1][1];
        $turn .= substr($bytes, 0, 65536 - strlen($turn));
    }

    private function close(int $id, string $ending): void
    {
        $up = $this->links[$id][Proxy::UP];
        if ($ending === Proxy::RESET) {
            $client = socket_import_stream($up->from);
            socket_set_option($client, SOL_SOCKET, SO_LINGER, ['l_onoff' => 1, 'l_linger' => 0]);
        }
        fclose($up->from);
        fclose($up->to);
        unset($this->links[$id]);
    }
}
