<?php

declare(strict_types=1);

namespace VorpalBunny\Laravel\Console;

use Illuminate\Console\Command;
use Illuminate\Contracts\Config\Repository;
use VorpalBunny\Laravel\Settings;

/** The `rabbitmq:` commands have the names and arguments that deployment scripts already use. */
abstract class TopologyCommand extends Command
{
    protected const CONNECTION = ' {connection=rabbitmq : The queue connection}';

    protected function bunny(): \VorpalBunny
    {
        $name = $this->text('connection');
        /** @var ?array<string, mixed> $config */
        $config = $this->laravel->make(Repository::class)->get("queue.connections.$name");
        return is_array($config)
            ? (new Settings($config))->address->forReceiving()
            : throw new \InvalidArgumentException("There is no queue connection '$name'.");
    }

    /** An argument or an option. */
    protected function text(string $name): string
    {
        return (string) ($this->hasArgument($name) ? $this->input->getArgument($name) : $this->input->getOption($name));
    }

    protected function flag(string $name): bool
    {
        return filter_var($this->text($name), FILTER_VALIDATE_BOOL, FILTER_NULL_ON_FAILURE)
            ?? throw new \InvalidArgumentException("--$name must be 0 or 1.");
    }
}
