<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

use PhpAmqpLib\Message\AMQPMessage;
use VorpalBunny\Tests\Rig\Cluster;
use VorpalBunny\Tests\Rig\Php;
use VorpalBunny\Tests\Rig\Process;
use VorpalBunny\Tests\Rig\Sandbox;
use VorpalBunny\Tests\Rig\Wait;

/** A campaign's workers: a queue and a journal for each kind, and the Supervisor that runs them. */
final class Crew
{
    /** @var array<string, Journal> By queue. */
    public readonly array $journals;
    private readonly string $directory;
    private readonly Process $supervisor;

    /** @param list<class-string<Worker>> $kinds */
    public function __construct(private readonly Cluster $cluster, array $kinds, Ledger $ledger, int $seed)
    {
        $this->directory = Sandbox::newDirectory('crew');
        $address = "amqp://{$cluster->hosts()}?heartbeat=2";
        [$queues, $journals] = [[], []];
        foreach ($kinds as $kind) {
            $queue = (new \ReflectionClass($kind))->getShortName() . '-' . bin2hex(random_bytes(4));
            (new $kind("amqp://{$cluster->hosts()}?call_timeout=30", $queue))->declare();
            $this->publishEveryFate($queue, $ledger);
            $journals[$queue] = new Journal($journal = Sandbox::newDirectory('journal'));
            $queues[] = compact('kind', 'queue', 'journal');
        }
        $this->journals = $journals;
        $this->supervisor = Php::start(
            'require $autoload; (new $class($address, $queues, $seed))->run("$directory/calm", "$directory/stop");',
            ['autoload' => dirname(__DIR__) . '/autoload.php', 'class' => Supervisor::class]
                + ['directory' => $this->directory] + compact('address', 'queues', 'seed'),
        );
    }

    /** Workers that only ever left their jobs waiting would keep every other promise. */
    public function awaitWork(string $after, float $seconds): void
    {
        $before = array_map(fn (Journal $journal) => $journal->progress(), $this->journals);
        foreach ($this->journals as $queue => $journal) {
            Wait::until(fn () => $journal->progress() > $before[$queue], "work on $queue after $after", $seconds);
        }
    }

    /**
     * Leaves the workers in peace until their queues stay empty or the time is up, and then stops them.
     *
     * @return list<string> The ends of workers that nothing explains.
     */
    public function finish(float $seconds): array
    {
        touch("$this->directory/calm");
        $backlog = fn () => array_sum(array_map($this->cluster->observer()->count(...), array_keys($this->journals)));
        for ($end = time() + $seconds, $emptyLooks = 0; $emptyLooks < 10 && time() < $end; usleep(250_000)) {
            $emptyLooks = $backlog() ? 0 : $emptyLooks + 1;
        }
        touch("$this->directory/stop");
        $failure = $this->supervisor->wait(120) ? [$this->supervisor->describe()] : [];
        return [...$failure, ...array_filter(explode("\n", $this->supervisor->output()))];
    }

    /** The worst fates are rare, and even the shortest campaign has to meet each, with healthy jobs behind it. */
    private function publishEveryFate(string $queue, Ledger $ledger): void
    {
        $jobs = [];
        foreach (Fate::cases() as $fate) {
            $neighbours = array_map(fn (int $number) => "first.$queue.$fate->value.$number.healthy", range(1, 20));
            array_push($jobs, "first.$queue.$fate->value", ...$neighbours);
        }
        $message = fn (string $job) => new AMQPMessage(Visit::body($job), ['delivery_mode' => 2, 'message_id' => $job]);
        $this->cluster->observer()->publish($queue, array_map($message, $jobs));
        $ledger->write(...array_map(fn (string $job) => new Entry($job, Outcome::Confirmed), $jobs));
    }
}
