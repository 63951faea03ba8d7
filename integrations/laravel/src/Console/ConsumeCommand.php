<?php

declare(strict_types=1);

namespace VorpalBunny\Laravel\Console;

use Illuminate\Console\Command;
use Illuminate\Contracts\Config\Repository;

/** `queue:work` under the name that process managers may already be set up with. */
final class ConsumeCommand extends Command
{
    /** Each is passed on to `queue:work`. */
    private const WORK_OPTIONS = [
        'name', 'queue', 'once', 'stop-when-empty', 'delay', 'backoff', 'max-jobs', 'max-time', 'force', 'memory',
        'sleep', 'rest', 'timeout', 'tries', 'json',
    ];
    /** Each stands for an option of the connection. */
    private const CONNECTION_OPTIONS = ['prefetch-count' => 'prefetch', 'max-priority' => 'consumer_priority'];

    protected $signature = 'rabbitmq:consume {connection?} {--name=} {--queue=} {--once} {--stop-when-empty} {--delay=}
        {--backoff=} {--max-jobs=} {--max-time=} {--force} {--memory=} {--sleep=} {--rest=} {--timeout=} {--tries=}
        {--json} {--prefetch-count=} {--max-priority=} {--prefetch-size=} {--consumer-tag=}';
    protected $description = 'Run queue:work';

    public function handle(Repository $config): int
    {
        foreach (['prefetch-size', 'consumer-tag'] as $option) {
            if ($this->option($option)) {
                $this->error("This driver cannot honour --$option.");
                return self::FAILURE;
            }
        }
        $connection = (string) ($this->input->getArgument('connection') ?? $config->get('queue.default'));
        foreach (self::CONNECTION_OPTIONS as $option => $key) {
            if ($this->option($option) !== null) {
                $config->set("queue.connections.$connection.$key", $this->option($option));
            }
        }
        $arguments = ['connection' => $connection];
        foreach (self::WORK_OPTIONS as $option) {
            if (!in_array($this->option($option), [null, false], true)) {
                $arguments["--$option"] = $this->option($option);
            }
        }
        return $this->call('queue:work', $arguments);
    }
}
