<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

/** One direction of one connection through a Proxy. */
final class ProxyFlow
{
    /** @var \SplQueue<array{float, string}> When each read is due, and its bytes. '' is the end of the stream. */
    private \SplQueue $pending;
    private int $received = 0;
    private int $sent = 0;
    private bool $ended = false;
    private ?string $action = null;
    /** The position in the stream at which the action takes effect. */
    private int $stop = PHP_INT_MAX;

    public function __construct(public readonly mixed $from, public readonly mixed $to)
    {
        $this->pending = new \SplQueue();
        stream_set_blocking($from, false);
        stream_set_read_buffer($from, 0);
    }

    /** @param int $offset From the end of what has been read. */
    public function act(string $action, ?int $offset = null): void
    {
        $this->action = $action;
        $this->stop = $offset === null ? $this->sent : $this->received + $offset;
    }

    public function isActedOn(): bool
    {
        return $this->action !== null;
    }

    public function release(): void
    {
        [$this->action, $this->stop] = [null, PHP_INT_MAX];
    }

    public function isReading(): bool
    {
        return !$this->ended && !($this->action === Proxy::STALL && $this->received >= $this->stop);
    }

    public function read(float $delay): string
    {
        $bytes = (string) @fread($this->from, 1 << 18);
        $this->ended = $bytes === '';
        $this->received += strlen($bytes);
        $this->pending->push([microtime(true) + $delay, $bytes]);
        return $bytes;
    }

    /** Null while there is nothing to pass on. */
    public function secondsUntilDue(): ?float
    {
        $idle = $this->pending->isEmpty() || $this->sent >= $this->stop;
        return $idle ? null : max(0.0, $this->pending->bottom()[0] - microtime(true));
    }

    /** Passes on what is due. Returns CUT or RESET once the connection has to be closed. */
    public function write(): ?string
    {
        while ($this->secondsUntilDue() === 0.0) {
            [$due, $bytes] = $this->pending->shift();
            $written = $bytes === '' ? false : @fwrite($this->to, substr($bytes, 0, $this->stop - $this->sent));
            if ($written === false) {
                return Proxy::CUT;
            }
            $this->sent += $written;
            if ($written < strlen($bytes)) {
                $this->pending->unshift([$due, substr($bytes, $written)]);
                break;
            }
        }
        $closes = $this->action === Proxy::CUT || $this->action === Proxy::RESET;
        return $closes && $this->sent >= $this->stop ? $this->action : null;
    }
}
