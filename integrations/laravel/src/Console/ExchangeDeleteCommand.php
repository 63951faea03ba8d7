<?php

declare(strict_types=1);

namespace VorpalBunny\Laravel\Console;

final class ExchangeDeleteCommand extends TopologyCommand
{
    protected $signature = 'rabbitmq:exchange-delete {name}' . self::CONNECTION . ' {--unused=0}';
    protected $description = 'Delete an exchange';

    public function handle(): int
    {
        if ($this->flag('unused')) {
            $this->error('This driver cannot honour --unused.');
            return self::FAILURE;
        }
        $this->bunny()->deleteExchange($this->text('name'));
        $this->info('The exchange is gone.');
        return self::SUCCESS;
    }
}
