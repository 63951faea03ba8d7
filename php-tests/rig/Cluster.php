<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

/** Three RabbitMQ nodes. They take long to join, so one cluster serves a whole run. */
final class Cluster
{
    public const PORTS = [5681, 5682, 5683];

    /**
     * When a node dies, RabbitMQ 4.3 keeps its consumers' messages from the others for a minute, and any release
     * takes three minutes to repeat a dead-lettering that was under way. Until then a test cannot find them.
     */
    private const SHORTER_WAITS = '-rabbit consumer_disconnected_timeout 3000'
        . ' -rabbit dead_letter_worker_publisher_confirm_timeout 5000';

    private static self $shared;

    /** @param list<Broker> $nodes */
    private function __construct(public readonly array $nodes)
    {
    }

    public static function shared(): self
    {
        return self::$shared ??= new self(Broker::cluster(self::PORTS, erlangFlags: self::SHORTER_WAITS));
    }

    public function hosts(): string
    {
        return '127.0.0.1:' . implode(',127.0.0.1:', self::PORTS);
    }

    public function observer(): Observer
    {
        return new Observer(self::PORTS);
    }

    /** Declares a quorum queue that has a member on every node, and its first leader on that port's. */
    public function queue(int $port = self::PORTS[0]): string
    {
        $queue = 'replicated-' . bin2hex(random_bytes(5));
        (new Observer([$port]))->declareQueue($queue, ['x-queue-type' => 'quorum']);
        return $queue;
    }

    public function leader(string $queue): Broker
    {
        $leader = $this->nodes[0]->evaluate(
            "{ok, _, {_, Leader}} = ra:members({'%2F_$queue', node()}, 30000), Leader",
        );
        return array_column($this->nodes, null, 'node')[$leader];
    }

    /** Thaws or starts whichever node needs it. */
    public function heal(): void
    {
        array_map(fn (Broker $node) => $node->signal(SIGCONT), $this->nodes);
        array_map(fn (Broker $node) => $node->start(), $this->nodes);
    }
}
