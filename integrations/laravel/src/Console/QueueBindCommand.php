<?php

declare(strict_types=1);

namespace VorpalBunny\Laravel\Console;

final class QueueBindCommand extends TopologyCommand
{
    protected $signature = 'rabbitmq:queue-bind {queue} {exchange}' . self::CONNECTION . ' {--routing-key=}';
    protected $description = 'Bind a queue to an exchange';

    public function handle(): void
    {
        $this->bunny()->bindQueue($this->text('queue'), $this->text('exchange'), $this->text('routing-key'));
        $this->info('The queue is bound.');
    }
}
