<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Sections;

use VorpalBunny\Tests\Rig\Gateway;
use VorpalBunny\Tests\Rig\Memory;
use VorpalBunny\Tests\Rig\Php;
use VorpalBunny\Tests\Rig\Wait;

/** What thousands of idle workers cost the broker and the gateway. Each worker is a process. */
final class Scale extends Section
{
    private const USER = 'crowd';

    public function run(): void
    {
        $workers = $this->stage->sized(2000);
        $this->stage->broker->admin()->addUser(self::USER, self::USER);
        $gateway = new Gateway();
        $gatewayMegabytes = fn () => Memory::of($gateway->process->pid, 'VmRSS') / 1024.0 / 1024;
        $rows = [
            ['Gateway', ...$this->connect($workers, $gateway->url(self::USER, self::USER), $gatewayMegabytes)],
        ];
        $gateway->stop();
        $rows[] = ['AMQP', ...$this->connect($workers, $this->stage->broker->url(self::USER, self::USER), fn () => '')];

        $this->report->text('## ' . number_format($workers) . " connected workers\n\nEach has published once. The aim"
            . ' for the gateway is one connection and under 64 MB.');
        $this->report->table(['Route', 'Broker connections', "Broker's memory, MB more", "Gateway's RSS, MB"], $rows);
    }

    /** @return array{int, float, mixed} Broker connections, the broker's growth in MB, and what $observe saw. */
    private function connect(int $workers, string $url, callable $observe): array
    {
        $connections = fn () => count($this->stage->broker->admin()->connections(self::USER));
        Wait::until(fn () => $connections() === 0, 'earlier connections to close');
        $queue = $this->stage->queue();
        $before = $this->brokerMegabytes();
        $crowd = Php::start(<<<'PHP'
            [$release, $held] = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
            while ($workers--) {
                if (pcntl_fork() === 0) {
                    fclose($release);
                    (new VorpalBunny($url, call_timeout: 30.0))->publish('', $queue, 'here');
                    fwrite($held, '.');
                    fread($held, 1);
                    posix_kill(getmypid(), SIGKILL);
                }
                fread($release, 1);
            }
            echo 'connected';
            sleep(600);
            PHP, compact('workers', 'url', 'queue'), ['default_socket_timeout' => '600']);
        $crowd->waitForOutput('connected', 120);
        $this->stage->verify($queue, $workers);
        $figures = [$connections(), max(0.0, $this->brokerMegabytes() - $before), $observe()];
        $crowd->stop();
        return $figures;
    }

    /** After a garbage collection, so that it is what the connections hold and not what passed through. */
    private function brokerMegabytes(): float
    {
        $bytes = $this->stage->broker->evaluate('[garbage_collect(P) || P <- processes()], erlang:memory(total)');
        return (int) $bytes / 1024.0 / 1024;
    }
}
