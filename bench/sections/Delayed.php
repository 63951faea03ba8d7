<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Sections;

use VorpalBunny\Bench\Clients;
use VorpalBunny\Bench\Harness\Delays;
use VorpalBunny\Bench\Harness\Payload;
use VorpalBunny\Bench\Harness\Stage;

/** Messages with a delay, against a queue for each delay. */
final class Delayed extends Section
{
    private const TTL_QUEUES = 'ext-amqp, a TTL queue as Symfony declares it';

    public function run(): void
    {
        $rows = [];
        $works = [
            'The same delay, classic TTL queues' => [0, 'classic'],
            'The same delay, quorum TTL queues' => [0, 'quorum'],
            'Delays that vary by 10%, classic TTL queues' => [0.1, 'classic'],
        ];
        foreach ($works as $work => [$jitter, $type]) {
            Delays::$jitter = $jitter;
            $results = $this->race([
                self::TTL_QUEUES => [Clients\ExtAmqpDelaying::class, Stage::AMQP . "?type=$type"],
                self::AMQP => [Clients\OursDelaying::class, Stage::AMQP],
                self::GATEWAY => [Clients\OursDelaying::class, Stage::GATEWAY],
            ], Payload::Usual, $this->stage->queue(), 5, $this->singly(0.3));
            $beside = fn (string $name) => self::rateBesidePeer($results, $name, self::TTL_QUEUES);
            $rows[] = [$work, $results[self::TTL_QUEUES]['rate'], $beside(self::AMQP), $beside(self::GATEWAY)];
        }
        $this->report->text("## Delayed messages\n\nConfirmed messages a second from one script, with 256 bytes and a"
            . ' delay of 2 s. Before each, ext-amqp declares and binds a queue for its delay, as Symfony does. The aim'
            . ' is twice its rate.');
        $this->report->table(['Work', 'ext-amqp', 'AMQP', 'Gateway'], $rows);
    }
}
