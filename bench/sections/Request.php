<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Sections;

use VorpalBunny\Bench\Clients;
use VorpalBunny\Bench\Harness\Chart;
use VorpalBunny\Bench\Harness\Stage;

/** One message from each web request, which is what the product is for. */
final class Request extends PageSection
{
    private const TLS = 'VorpalBunny, AMQP over TLS';
    private const DEFERRED = 'publishDeferred(), AMQP';
    private const DEFERRED_GATEWAY = 'publishDeferred(), gateway';

    public function run(): void
    {
        $confirmed = [
            'php-amqplib' => [Clients\Amqplib::class, Stage::AMQP],
            'ext-amqp connect()' => [Clients\ExtAmqpConnecting::class, Stage::AMQP],
            self::PEER => [Clients\ExtAmqp::class, Stage::AMQP],
            'Plain plugin protocol, gateway' => [
                Clients\PluginProtocol::class,
                Clients\PluginProtocol::openSession(Stage::GATEWAY),
            ],
            self::GATEWAY => [Clients\Ours::class, Stage::GATEWAY],
            self::TLS => [Clients\Ours::class, $this->stage->tls],
            self::AMQP => [Clients\Ours::class, Stage::AMQP],
            self::FLOOR => [Clients\Floor::class, Stage::AMQP],
        ];
        $contenders = $confirmed + [
            self::DEFERRED => [Clients\OursDeferred::class, Stage::AMQP],
            self::DEFERRED_GATEWAY => [Clients\OursDeferred::class, Stage::GATEWAY],
        ];
        $one = $this->serve($contenders, workers: 1, rounds: 21, seconds: 0.12);
        $many = $this->serve($contenders, workers: 64, rounds: 7, seconds: 0.6);

        $this->report->text("## One publish in each FPM request\n\n256 bytes to a classic queue, timed in PHP from"
            . ' `new` to the confirm. `publishDeferred()` is timed to its return, and confirmed after the response.');
        $row = fn (string $name) => [$name, $one[$name]['latency'], $many[$name]['rate'], $many[$name]['broker']];
        $this->report->table(
            ['Client', '1 worker, median µs', '64 workers, requests/s', "64 workers, broker's CPU µs per message"],
            array_map($row, array_keys($contenders)),
        );
        $this->reportRatios($one, $many);
        $this->draw(array_intersect_key($one, $confirmed), array_intersect_key($many, $confirmed));
    }

    private function reportRatios(array $one, array $many): void
    {
        $speed = fn (string $name) => self::ratio($one, 'latency', self::PEER, $name);
        $time = fn (string $name, string $other) => self::ratio($one, 'latency', $name, $other);
        $this->report->ratios([
            ['AMQP, 1 worker: speed to pconnect()', $speed(self::AMQP), '2.8 or more'],
            ['AMQP, 1 worker: time to the floor', $time(self::AMQP, self::FLOOR), '1.08 or less'],
            ['AMQP, 64 workers: requests to pconnect()', self::ratio($many, 'rate', self::AMQP), '2.5 or more'],
            ['Gateway, 1 worker: speed to pconnect()', $speed(self::GATEWAY), '2.2 or more'],
            ['Gateway, 64 workers: requests to pconnect()', self::ratio($many, 'rate', self::GATEWAY), '3 or more'],
            [
                "Gateway, 64 workers: the broker's CPU under pconnect() to ours",
                self::ratio($many, 'broker', self::PEER, self::GATEWAY),
                '8 or more',
            ],
            ['publishDeferred(), AMQP: speed to pconnect()', $speed(self::DEFERRED), '25 or more'],
            ['publishDeferred(), gateway: speed to pconnect()', $speed(self::DEFERRED_GATEWAY), '25 or more'],
            ['TLS, 1 worker: time to plain AMQP', $time(self::TLS, self::AMQP), '1.15 or less'],
        ]);
    }

    private function draw(array $one, array $many): void
    {
        $svg = Chart::svg('One confirmed, persistent publish in each PHP-FPM request', [
            'µs with 1 worker (less is better)' => array_map(fn (array $figures) => $figures['latency'], $one),
            'Requests a second with 64 workers' => array_map(fn (array $figures) => $figures['rate'], $many),
        ]);
        $directory = dirname(__DIR__, 2) . ($this->stage->quick ? '/target/bench' : '/docs');
        file_put_contents("$directory/benchmark.svg", $svg);
    }
}
