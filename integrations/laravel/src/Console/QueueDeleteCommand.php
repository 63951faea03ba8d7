<?php

declare(strict_types=1);

namespace VorpalBunny\Laravel\Console;

final class QueueDeleteCommand extends TopologyCommand
{
    protected $signature = 'rabbitmq:queue-delete {name}' . self::CONNECTION . ' {--unused=0} {--empty=0}';
    protected $description = 'Delete a queue and its messages';

    public function handle(): int
    {
        // Counting first and deleting then would lose a message that came between the two.
        if ($this->flag('unused') || $this->flag('empty')) {
            $this->error('This driver cannot honour --unused or --empty. Use rabbitmqctl delete_queue.');
            return self::FAILURE;
        }
        $this->info("The queue is gone. Messages that it held: {$this->bunny()->deleteQueue($this->text('name'))}");
        return self::SUCCESS;
    }
}
