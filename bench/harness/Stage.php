<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Harness;

use VorpalBunny\Tests\Rig\Broker;
use VorpalBunny\Tests\Rig\Gateway;
use VorpalBunny\Tests\Rig\Observer;
use VorpalBunny\Tests\Rig\Wait;
use VorpalBunny\Tests\Tls\Certificates;

/** The servers that all sections share, and the way that contenders take turns on them. */
final class Stage
{
    public const AMQP = 'amqp://127.0.0.1:5672';
    public const GATEWAY = 'http://127.0.0.1:15670';

    public readonly Broker $broker;
    public readonly Gateway $gateway;
    public readonly string $tls;
    public int $arrived = 0;
    private readonly Observer $observer;

    /** @param bool $quick One small round of everything, to see that it runs. */
    public function __construct(public readonly bool $quick)
    {
        ['certfile' => $certificate, 'keyfile' => $key] = Certificates::identity('good');
        $this->tls = 'amqps://127.0.0.1:5671?cacertfile=' . Certificates::of('ca');
        $this->broker = (new Broker(config: <<<CONF
            listeners.ssl.default = 127.0.0.1:5671
            ssl_options.certfile = $certificate
            ssl_options.keyfile = $key
            ssl_options.verify = verify_none
            CONF))->start();
        $this->gateway = new Gateway(port: 15670);
        $this->observer = new Observer();
    }

    public function describe(): string
    {
        preg_match('/^model name\s*: (.*)/m', file_get_contents('/proc/cpuinfo'), $processor);
        return sprintf(
            'RabbitMQ %s, PHP %s, ext-amqp %s and php-amqplib %s, over loopback on %d cores (%s).%s',
            trim($this->broker->evaluate('rabbit_misc:version()'), '"'),
            PHP_VERSION,
            phpversion('amqp'),
            \PhpAmqpLib\Package::VERSION,
            exec('nproc'),
            $processor[1] ?? php_uname('m'),
            $this->quick ? ' This was a quick run: its figures mean little.' : '',
        );
    }

    /** @param 'classic'|'quorum' $type */
    public function queue(string $type = 'classic'): string
    {
        $this->observer->declareQueue("bench.$type", ['x-queue-type' => $type]);
        return "bench.$type";
    }

    /** Checks with another client that the queue holds exactly $count messages, and empties it. */
    public function verify(string $queue, int $count): void
    {
        Wait::until(fn () => $this->observer->count($queue) === $count, "exactly $count messages in $queue", 60);
        $this->observer->onChannel(fn ($channel) => $channel->queue_purge($queue));
        $this->arrived += $count;
    }

    /** An amount of work, which a quick run cuts to a tenth. */
    public function sized(int|float $amount): int|float
    {
        return $this->quick ? (is_int($amount) ? intdiv($amount + 9, 10) : $amount / 10) : $amount;
    }

    /**
     * Gives each contender a short turn in each round, in a new order every time, so that noise from
     * the machine and from the turn before falls on all alike.
     *
     * @template T
     * @param array<string, T> $contenders
     * @param callable(T): array<string, float> $turn
     * @return array<string, array<string, float>> The median of each figure, by contender.
     */
    public function compare(array $contenders, int $rounds, callable $turn): array
    {
        $names = array_keys($contenders);
        $figures = array_fill_keys($names, []);
        for ($round = 0; $round < ($this->quick ? 1 : $rounds); $round++) {
            shuffle($names);
            foreach ($names as $name) {
                foreach ($turn($contenders[$name]) as $figure => $value) {
                    $figures[$name][$figure][] = $value;
                }
            }
        }
        return array_map(fn (array $samples) => array_map(self::median(...), $samples), $figures);
    }

    /**
     * Times work that leaves messages in $queue, and verifies them.
     *
     * @param callable(): int $work Returns how many.
     * @return array{rate: float, own: float, broker: float, gateway: float} Messages a second, then µs of CPU for each.
     */
    public function measure(string $queue, callable $work, bool $leavesMessages = true): array
    {
        $pids = ['own' => getmypid(), 'broker' => $this->broker->pid(), 'gateway' => $this->gateway->process->pid];
        $before = array_map(Cpu::microseconds(...), $pids);
        $start = hrtime(true);
        $count = $work();
        $figures = ['rate' => $count / (hrtime(true) - $start) * 1e9];
        foreach ($pids as $name => $pid) {
            $figures[$name] = (Cpu::microseconds($pid) - $before[$name]) / $count;
        }
        $this->verify($queue, $leavesMessages ? $count : 0);
        $this->arrived += $leavesMessages ? 0 : $count;
        return $figures;
    }

    /** @param non-empty-list<int|float> $values */
    public static function median(array $values): float
    {
        sort($values);
        return ($values[intdiv(count($values) - 1, 2)] + $values[intdiv(count($values), 2)]) / 2;
    }
}
