<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Sections;

use VorpalBunny\Bench\Clients;
use VorpalBunny\Bench\Harness\Stage;
use VorpalBunny\Tests\Rig\Php;

/** One request and its reply in each web request. */
final class Replies extends PageSection
{
    protected const LEAVES_MESSAGES = false;

    public function run(): void
    {
        $responder = Php::start(<<<'PHP'
            $connection = new AMQPConnection(['host' => '127.0.0.1']);
            $connection->connect();
            $channel = new AMQPChannel($connection);
            [$requests, $exchange] = [new AMQPQueue($channel), new AMQPExchange($channel)];
            $requests->setName($queue);
            echo "ready\n";
            $requests->consume(function (AMQPEnvelope $request) use ($exchange): bool {
                $properties = ['correlation_id' => $request->getCorrelationId()];
                $exchange->publish($request->getBody(), $request->getReplyTo(), AMQP_NOPARAM, $properties);
                return true;
            }, AMQP_AUTOACK);
            PHP, ['queue' => $this->stage->queue()]);
        $responder->waitForOutput('ready');
        $contenders = [
            self::PEER => [Clients\ExtAmqpRequesting::class, Stage::AMQP],
            self::AMQP => [Clients\OursRequesting::class, Stage::AMQP],
            self::GATEWAY => [Clients\OursRequesting::class, Stage::GATEWAY],
        ];
        $one = $this->serve($contenders, workers: 1, rounds: 21, seconds: 0.12);
        $many = $this->serve($contenders, workers: 64, rounds: 7, seconds: 0.6);
        $responder->stop();

        $this->report->text("## One request and its reply in each FPM request\n\n256 bytes each way, through a classic"
            . ' queue to one responder, timed in PHP from `new` to the reply. ext-amqp uses direct reply-to and no'
            . ' confirm.');
        $row = fn (string $name) => [$name, $one[$name]['latency'], $many[$name]['rate'], $many[$name]['broker']];
        $this->report->table(
            ['Client', '1 worker, median µs', '64 workers, requests/s', "64 workers, broker's CPU µs per request"],
            array_map($row, array_keys($contenders)),
        );
        $speed = fn (string $name) => self::ratio($one, 'latency', self::PEER, $name);
        $this->report->ratios([
            ['request(), AMQP, 1 worker: speed to pconnect()', $speed(self::AMQP), '3 or more'],
            ['request(), gateway, 1 worker: speed to pconnect()', $speed(self::GATEWAY), '3 or more'],
        ]);
    }
}
