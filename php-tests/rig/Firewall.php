<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

/** Drops TCP packets without a word, in the sandbox's own network, until lift() or the end of this object. */
final class Firewall
{
    private ?string $table;

    private function __construct(string ...$matches)
    {
        $this->table = 'inet fault_' . bin2hex(random_bytes(4));
        $rules = implode(array_map(fn (string $match) => "$match drop;", $matches));
        // Dropped on the way in, so that the sender's kernel believes them sent.
        self::apply("table $this->table { chain input { type filter hook input priority 0; $rules }; }");
    }

    public function __destruct()
    {
        $this->lift();
    }

    /** Nothing reaches the port or leaves it, as when its machine has gone. */
    public static function blackHole(int $port, string $address = '127.0.0.1'): self
    {
        $ip = str_contains($address, ':') ? 'ip6' : 'ip';
        return new self("$ip daddr $address tcp dport $port", "$ip saddr $address tcp sport $port");
    }

    /** The connections now open to these ports go dead and new ones work, as when a NAT has forgotten them. */
    public static function sever(int ...$ports): self
    {
        $matches = [];
        foreach ($ports as $port) {
            $established = sprintf('/:([0-9A-F]{4}) [0-9A-F]{8}:%04X 01 /', $port);
            preg_match_all($established, file_get_contents('/proc/net/tcp'), $found);
            foreach (array_map(hexdec(...), $found[1]) as $client) {
                array_push($matches, "tcp sport $client tcp dport $port", "tcp sport $port tcp dport $client");
            }
        }
        return new self(...($matches ?: throw new \LogicException('There is no connection to sever')));
    }

    public function lift(): void
    {
        $this->table && self::apply("delete table $this->table");
        $this->table = null;
    }

    private static function apply(string $commands): void
    {
        Process::run(['nft', '--file', '-'], input: "$commands\n");
    }
}
