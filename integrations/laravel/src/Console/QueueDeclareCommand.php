<?php

declare(strict_types=1);

namespace VorpalBunny\Laravel\Console;

final class QueueDeclareCommand extends TopologyCommand
{
    protected $signature = 'rabbitmq:queue-declare {name}' . self::CONNECTION
        . ' {--max-priority=} {--durable=1} {--auto-delete=0} {--quorum=0}';
    protected $description = 'Create a queue, unless it exists';

    public function handle(): void
    {
        [$bunny, $name] = [$this->bunny(), $this->text('name')];
        if ($bunny->inspectQueue($name) !== null) {
            $this->warn('The queue exists, and stays as it is.');
            return;
        }
        $type = $this->flag('quorum') ? 'quorum' : null;
        $arguments = array_filter(['x-max-priority' => $this->text('max-priority')]);
        $bunny->declareQueue($name, $type, $this->flag('durable'), $this->flag('auto-delete'), $arguments);
        $this->info('The queue is declared.');
    }
}
