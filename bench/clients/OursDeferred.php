<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Clients;

/** Leaves the confirm to the end of the request. */
final class OursDeferred extends Ours
{
    public function publish(): void
    {
        $this->bunny->publishDeferred('', $this->queue, $this->body, $this->properties);
    }
}
