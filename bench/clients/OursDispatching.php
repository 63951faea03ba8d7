<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Clients;

use VorpalBunny\Dispatcher;

final class OursDispatching extends Ours
{
    private Dispatcher $events;

    public function connect(): void
    {
        parent::connect();
        $this->events = new Dispatcher($this->bunny, '');
    }

    public function publish(): void
    {
        $this->events->dispatch($this->queue, $this->body, $this->properties);
    }
}
