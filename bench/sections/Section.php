<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Sections;

use VorpalBunny\Bench\Clients\Client;
use VorpalBunny\Bench\Harness\Payload;
use VorpalBunny\Bench\Harness\Report;
use VorpalBunny\Bench\Harness\Stage;

abstract class Section
{
    protected const PEER = 'ext-amqp pconnect()';
    protected const FLOOR = 'The floor';
    protected const AMQP = 'VorpalBunny, AMQP';
    protected const GATEWAY = 'VorpalBunny, gateway';

    public function __construct(protected readonly Stage $stage, protected readonly Report $report)
    {
    }

    abstract public function run(): void;

    /**
     * Compares long-running publishers, which run in this process.
     *
     * @param array<string, array{class-string<Client>, string}> $contenders The client and its address.
     * @param callable(Client): int $work Returns how many messages it published.
     * @return array<string, array<string, float>> By contender, what Stage::measure() gives.
     */
    protected function race(array $contenders, Payload $payload, string $queue, int $rounds, callable $work): array
    {
        $clients = [];
        foreach ($contenders as $name => [$class, $address]) {
            $clients[$name] = new $class($address, $queue, $payload->body(), $payload->headers());
            $clients[$name]->connect();
            $clients[$name]->publish();
        }
        $this->stage->verify($queue, count($clients));
        $turn = fn (Client $client) => $this->stage->measure($queue, fn () => $work($client));
        return $this->stage->compare($clients, $rounds, $turn);
    }

    /** Work for race(): one confirmed publish after another. */
    protected function singly(float $seconds): \Closure
    {
        return function (Client $client) use ($seconds): int {
            $end = hrtime(true) + $this->stage->sized($seconds) * 1e9;
            for ($count = 0; hrtime(true) < $end; $count++) {
                $client->publish();
            }
            return $count;
        };
    }

    /** Work for race(): many messages, and one wait for their confirms. */
    protected function inBulk(int $count): \Closure
    {
        return function (Client $client) use ($count): int {
            $client->publishMany($this->stage->sized($count));
            return $this->stage->sized($count);
        };
    }

    /** @param array<string, array<string, float>> $results */
    protected static function ratio(array $results, string $figure, string $of, string $to = self::PEER): float
    {
        return $results[$of][$figure] / $results[$to][$figure];
    }

    /** A contender's rate, followed by its ratio to the peer's. */
    protected static function rateBesidePeer(array $results, string $name, string $peer = self::PEER): string
    {
        $ratio = self::ratio($results, 'rate', $name, $peer);
        return Report::cell($results[$name]['rate']) . ' (' . Report::times($ratio) . ')';
    }
}
