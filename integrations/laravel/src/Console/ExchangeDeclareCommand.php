<?php

declare(strict_types=1);

namespace VorpalBunny\Laravel\Console;

use VorpalBunny\RefusedException;

final class ExchangeDeclareCommand extends TopologyCommand
{
    protected $signature = 'rabbitmq:exchange-declare {name}' . self::CONNECTION
        . ' {--type=direct} {--durable=1} {--auto-delete=0}';
    protected $description = 'Create an exchange, unless it exists';

    public function handle(): void
    {
        try {
            $this->bunny()->declareExchange(
                $this->text('name'),
                $this->text('type'),
                $this->flag('durable'),
                $this->flag('auto-delete'),
            );
            $this->info('The exchange is declared.');
        } catch (RefusedException $refusal) {
            if (!str_contains($refusal->getMessage(), 'inequivalent')) {
                throw $refusal;
            }
            $this->warn('The exchange exists with other settings, and stays as it is.');
        }
    }
}
