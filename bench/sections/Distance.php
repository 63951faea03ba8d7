<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Sections;

use VorpalBunny\Bench\Clients;
use VorpalBunny\Bench\Harness\Payload;
use VorpalBunny\Tests\Rig\Gateway;
use VorpalBunny\Tests\Rig\Proxy;

/** A broker at a distance, where round trips decide. The gateway stands beside the workers. */
final class Distance extends PageSection
{
    public function run(): void
    {
        $proxy = new Proxy($this->stage->broker->port);
        $proxy->delay(Proxy::UP, 0.001);
        $proxy->delay(Proxy::DOWN, 0.001);
        $far = "amqp://127.0.0.1:$proxy->port";
        $gateway = new Gateway($far);

        $lasting = [
            self::PEER => [Clients\ExtAmqp::class, $far],
            self::GATEWAY => [Clients\Ours::class, "http://127.0.0.1:$gateway->port"],
            self::AMQP => [Clients\Ours::class, $far],
            self::FLOOR => [Clients\Floor::class, $far],
        ];
        $connecting = [
            'php-amqplib' => [Clients\Amqplib::class, $far],
            'ext-amqp connect()' => [Clients\ExtAmqpConnecting::class, $far],
        ];
        $request = $this->serve($connecting + $lasting, workers: 1, rounds: 5, seconds: 0.15);
        $single = $this->race($lasting, Payload::Usual, $this->stage->queue(), 5, $this->singly(0.15));
        $bulk = $this->race($lasting, Payload::Usual, $this->stage->queue(), 5, $this->inBulk(20_000));

        $this->report->text("## With 1 ms each way to the broker\n\n256 bytes to a classic queue, through a proxy that"
            . ' adds the delay.');
        $row = fn (string $name) => [
            $name,
            $request[$name]['latency'],
            $single[$name]['rate'] ?? '',
            $bulk[$name]['rate'] ?? '',
        ];
        $this->report->table(
            ['Client', 'One in each request, median µs', 'Single publishes/s', 'Bulk, messages/s'],
            array_map($row, array_keys($request)),
        );
    }
}
