<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Sections;

use VorpalBunny\Bench\Clients;
use VorpalBunny\Bench\Harness\Payload;
use VorpalBunny\Bench\Harness\Stage;

/** Every publishing call by route, body and queue type, to show the worst cell. */
final class Calls extends Section
{
    private const PUBLISHERS = [
        self::PEER => [Clients\ExtAmqp::class, Stage::AMQP],
        self::AMQP => [Clients\Ours::class, Stage::AMQP],
        self::GATEWAY => [Clients\Ours::class, Stage::GATEWAY],
    ];
    private const DISPATCHERS = [
        'dispatch() on AMQP' => [Clients\OursDispatching::class, Stage::AMQP],
        'dispatch() on the gateway' => [Clients\OursDispatching::class, Stage::GATEWAY],
    ];

    public function run(): void
    {
        $rows = [];
        foreach (['classic', 'quorum'] as $type) {
            $queue = $this->stage->queue($type);
            foreach ([Payload::Small, Payload::Medium, Payload::Large, Payload::Headers] as $payload) {
                $single = $this->race(self::PUBLISHERS + self::DISPATCHERS, $payload, $queue, 5, $this->singly(0.1));
                $batch = intdiv($payload->batch(), $type === 'quorum' ? 5 : 2);
                $bulk = $this->race(self::PUBLISHERS, $payload, $queue, 5, $this->inBulk($batch));
                $row = fn (string $call, array $results, string $amqp, string $gateway) => [
                    $type,
                    $payload->value,
                    $call,
                    $results[self::PEER]['rate'],
                    self::rateBesidePeer($results, $amqp),
                    self::rateBesidePeer($results, $gateway),
                ];
                $rows[] = $row('publish()', $single, self::AMQP, self::GATEWAY);
                $rows[] = $row('dispatch()', $single, ...array_keys(self::DISPATCHERS));
                $rows[] = $row('publishDeferred(), flush()', $bulk, self::AMQP, self::GATEWAY);
            }
        }
        $this->report->text("## Every call\n\nConfirmed messages a second from one script, and the ratio to ext-amqp."
            . ' Beside `flush()`, ext-amqp too waits only once.');
        $this->report->table(['Queue', 'Body', 'Call', 'ext-amqp', 'AMQP', 'Gateway'], $rows);
    }
}
