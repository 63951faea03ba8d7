<?php

declare(strict_types=1);

namespace VorpalBunny\Laravel\Console;

use Illuminate\Console\ConfirmableTrait;

final class QueuePurgeCommand extends TopologyCommand
{
    use ConfirmableTrait;

    protected $signature = 'rabbitmq:queue-purge {queue}' . self::CONNECTION . ' {--force : Do not ask in production}';
    protected $description = 'Remove the ready messages of a queue';

    public function handle(): int
    {
        if (!$this->confirmToProceed()) {
            return self::FAILURE;
        }
        $this->info("Messages removed: {$this->bunny()->purgeQueue($this->text('queue'))}");
        return self::SUCCESS;
    }
}
