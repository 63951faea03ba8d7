<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Sections;

use VorpalBunny\Bench\Clients;
use VorpalBunny\Bench\Harness\Payload;
use VorpalBunny\Bench\Harness\Stage;

/** A script that only publishes. The broker is the limit here, so each client's own CPU counts too. */
final class Loops extends Section
{
    private const CONTENDERS = [
        self::PEER => [Clients\ExtAmqp::class, Stage::AMQP],
        self::FLOOR => [Clients\Floor::class, Stage::AMQP],
        self::AMQP => [Clients\Ours::class, Stage::AMQP],
        self::GATEWAY => [Clients\Ours::class, Stage::GATEWAY],
    ];

    public function run(): void
    {
        $queue = $this->stage->queue();
        $race = fn (Payload $payload, int $rounds, callable $work)
            => $this->race(self::CONTENDERS, $payload, $queue, $rounds, $work);
        $works = [
            'Single publishes, 256 B' => [$race(Payload::Usual, 15, $this->singly(0.15)), self::PEER, '0.7'],
            'Bulk, 256 B' => [$race(Payload::Usual, 9, $this->inBulk(60_000)), self::FLOOR, '0.7'],
            'Bulk, 200 of 1 MB' => [$race(Payload::Large, 7, $this->inBulk(200)), self::PEER, '0.5'],
            'Bulk, 1,500 of 1 MB' => [$race(Payload::Large, 5, $this->inBulk(1500)), self::PEER, '0.5'],
        ];

        [$rows, $ratios] = [[], []];
        foreach ($works as $work => [$results, $mark, $gatewayAim]) {
            foreach ($results as $name => $figures) {
                $gateway = $name === self::GATEWAY ? $figures['gateway'] : '';
                $rows[] = [$work, $name, $figures['rate'], $figures['own'], $gateway, $figures['broker']];
            }
            array_push(
                $ratios,
                ["$work: AMQP to " . lcfirst($mark), self::ratio($results, 'rate', self::AMQP, $mark), '1'],
                ["$work: gateway to ext-amqp", self::ratio($results, 'rate', self::GATEWAY), "$gatewayAim or more"],
                ["$work: our CPU on AMQP to ext-amqp's", self::ratio($results, 'own', self::AMQP), '0.5 or less'],
            );
        }
        $this->report->text("## Loops and bulk\n\nOne script and a classic queue. CPU is user and system time, in µs"
            . ' per message.');
        $this->report->table(['Work', 'Client', 'Messages/s', 'Own CPU', "Gateway's CPU", "Broker's CPU"], $rows);
        $this->report->ratios($ratios);
    }
}
