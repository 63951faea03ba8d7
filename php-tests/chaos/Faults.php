<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

use Random\Randomizer;
use VorpalBunny\Tests\Rig\Broker;
use VorpalBunny\Tests\Rig\Cluster;
use VorpalBunny\Tests\Rig\Firewall;
use VorpalBunny\Tests\Rig\Gateway;
use VorpalBunny\Tests\Rig\Proxy;
use VorpalBunny\Tests\Rig\Route;
use VorpalBunny\Tests\Rig\Wait;

/** What can go wrong between the site and the cluster. Each public method makes one fault, and undoes it. */
final class Faults
{
    private readonly Gateway $gateway;
    /** Resets happen on a detour through these three, so that other faults reach the workers unfiltered. */
    private readonly Proxy $toNode;
    private readonly Gateway $detourGateway;
    private readonly Proxy $toGateway;

    /** @param list<string> $queues */
    public function __construct(
        private readonly Cluster $cluster,
        private readonly array $queues,
        private readonly Site $site,
        private readonly Randomizer $random,
    ) {
        $this->gateway = new Gateway("amqp://{$cluster->hosts()}");
        $this->toNode = new Proxy(Cluster::PORTS[0]);
        $this->detourGateway = new Gateway("amqp://127.0.0.1:{$this->toNode->port}");
        $this->toGateway = new Proxy($this->detourGateway->port);
        $this->leaveDetour();
    }

    /** @return list<string> */
    public static function kinds(): array
    {
        $methods = (new \ReflectionClass(self::class))->getMethods(\ReflectionMethod::IS_PUBLIC);
        return array_values(array_diff(array_column($methods, 'name'), ['__construct', 'kinds']));
    }

    public function nodeKilled(): void
    {
        $this->interrupt($this->anyNode(), SIGKILL);
    }

    public function nodeStopped(): void
    {
        $this->interrupt($this->anyNode(), SIGTERM);
    }

    public function leaderLost(): void
    {
        $queue = $this->queues[$this->random->getInt(0, count($this->queues) - 1)];
        $this->interrupt($this->cluster->leader($queue), SIGKILL);
    }

    public function nodeFrozen(): void
    {
        $this->anyNode()->signal(SIGSTOP);
        $this->hold(3.5, 5);
        $this->cluster->heal();
    }

    public function connectionsClosed(): void
    {
        array_map(fn (Broker $node) => $node->admin()->closeConnections('guest'), $this->cluster->nodes);
    }

    public function resetInHandshake(): void
    {
        // connection.start, connection.tune, connection.open-ok or channel.open-ok
        $step = [[10, 10], [10, 30], [10, 41], [20, 11]][$this->random->getInt(0, 3)];
        $this->onDetour(function () use ($step): void {
            $this->toNode->at(Proxy::DOWN, Proxy::method(...$step), Proxy::RESET, times: 3);
            $this->toNode->now(Proxy::RESET);
            $this->toGateway->now(Proxy::RESET);
        });
    }

    public function resetBeforeMessage(): void
    {
        $this->resetAt(Proxy::UP, Proxy::method(60, 40), 'POST ', 0);
    }

    public function resetInMessage(): void
    {
        $this->resetAt(Proxy::UP, Proxy::method(60, 40), "\r\n\r\n", $this->random->getInt(1, 120));
    }

    public function resetBeforeConfirm(): void
    {
        $this->resetAt(Proxy::DOWN, Route::Amqp->confirm(), Route::Gateway->confirm(), $this->random->getInt(0, 12));
    }

    public function packetsDroppedIdle(): void
    {
        $this->site->signalVisitors(SIGSTOP);
        $this->hold(0.5, 0.8);
        $firewall = Firewall::sever($this->gateway->port, ...Cluster::PORTS);
        $this->site->signalVisitors(SIGCONT);
        $this->hold(2, 4);
        $firewall->lift();
    }

    public function packetsDroppedBusy(): void
    {
        $firewall = match ($this->random->getInt(1, 3)) {
            1 => Firewall::sever(...Cluster::PORTS),
            2 => Firewall::blackHole($this->anyNode()->port),
            3 => Firewall::blackHole($this->gateway->port),
        };
        $this->hold(2, 4.5);
        $firewall->lift();
    }

    public function memoryAlarm(): void
    {
        $this->alarm('memory');
    }

    public function diskAlarm(): void
    {
        $this->alarm('disk');
    }

    public function gatewayKilled(): void
    {
        $this->gateway->stop(SIGKILL);
        $this->hold(0, 4);
        $this->gateway->start();
    }

    public function gatewayRestarted(): void
    {
        $this->gateway->restart();
    }

    public function workersKilled(): void
    {
        for ($kills = 0; $kills < 20; $kills++) {
            $workers = $this->site->fpm->workerPids();
            posix_kill($workers[$this->random->getInt(0, 99) % count($workers)], SIGKILL);
            $this->hold(0.01, 0.08);
        }
    }

    public function fpmReloaded(): void
    {
        $this->site->reload();
    }

    public function oneRequestPerWorker(): void
    {
        $this->site->reload('pm.max_requests = 1');
        $this->hold(1.5, 2.5);
        $this->site->reload();
    }

    private function interrupt(Broker $node, int $signal): void
    {
        $node->stop($signal);
        $this->hold(0, 1);
        $this->cluster->heal();
    }

    private function alarm(string $resource): void
    {
        $admin = $this->anyNode()->admin();
        $admin->raiseAlarm($resource);
        $this->hold(1, 4.5);
        $admin->clearAlarm($resource);
    }

    /** Resets AMQP and HTTP connections $offset bytes after the start of their marker. */
    private function resetAt(string $direction, string $inAmqp, string $inHttp, int $offset): void
    {
        $this->onDetour(function () use ($direction, $inAmqp, $inHttp, $offset): void {
            $this->toNode->at($direction, $inAmqp, Proxy::RESET, $offset, times: 3);
            $this->toGateway->at($direction, $inHttp, Proxy::RESET, $offset);
        });
    }

    private function onDetour(callable $strike): void
    {
        $this->site->publishTo(Route::Amqp->url($this->toNode->port), Route::Gateway->url($this->toGateway->port));
        $before = $this->toNode->triggered();
        for ($strikes = 0; $strikes < 8; $strikes++) {
            $this->hold(0.1, 0.2);
            $strike();
        }
        Wait::until(fn () => $this->toNode->triggered() > $before, 'a reset to strike');
        $this->toNode->release();
        $this->toGateway->release();
        $this->leaveDetour();
    }

    private function leaveDetour(): void
    {
        $this->site->publishTo("amqp://{$this->cluster->hosts()}", $this->gateway->url());
    }

    private function anyNode(): Broker
    {
        return $this->cluster->nodes[$this->random->getInt(0, 2)];
    }

    private function hold(float $atLeast, float $atMost): void
    {
        usleep($this->random->getInt((int) ($atLeast * 1e6), (int) ($atMost * 1e6)));
    }
}
