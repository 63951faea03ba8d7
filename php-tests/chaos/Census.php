<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

use PhpAmqpLib\Message\AMQPMessage;
use VorpalBunny\Tests\Rig\Cluster;

/** Finds where each message ended, by emptying the queues with another client, and tells the Verdict. */
final class Census
{
    /** A message that the broker is moving between two queues shows in neither, so a missing one gets this long. */
    private const SECONDS_TO_TURN_UP = 20;

    public function __construct(private readonly Cluster $cluster, private readonly Verdict $verdict)
    {
    }

    /** @param array<string, ?Journal> $journals By queue, with null for one that had no workers. */
    public function take(array $journals): void
    {
        foreach (array_filter($journals) as $journal) {
            foreach ($journal->handled() as $copy) {
                $this->verdict->witness($copy, End::Handled);
            }
        }
        $end = time() + (array_filter($journals) ? self::SECONDS_TO_TURN_UP : 0);
        do {
            array_map($this->emptyQueues(...), array_keys($journals), $journals);
        } while ($this->verdict->missesAny() && time() < $end && sleep(1) === 0);
        foreach (array_keys($journals) as $queue) {
            array_map($this->cluster->observer()->deleteQueue(...), $this->family($queue));
        }
    }

    private function emptyQueues(string $queue, ?Journal $journal): void
    {
        foreach ($this->family($queue) as $member) {
            $end = $member === "$queue.dead" ? End::Dead : End::Waiting;
            $this->cluster->observer()->each($member, function (AMQPMessage $message) use ($end, $journal): void {
                $copy = Copy::of($message->getBody(), $message->get('message_id'));
                $this->verdict->witness($copy, $end, $journal?->firstFailure($copy->message) !== null);
            });
        }
    }

    /** @return list<string> The queue, with its wait and dead queues. */
    private function family(string $queue): array
    {
        $all = $this->cluster->nodes[0]->admin()->queues();
        return array_values(array_filter($all, fn (string $name) => str_starts_with("$name.", "$queue.")));
    }
}
