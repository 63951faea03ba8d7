<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Clients;

use VorpalBunny\Bench\Harness\Delays;

final class OursDelaying extends Ours
{
    public function publish(): void
    {
        $this->properties['delay'] = Delays::nextMilliseconds() / 1000;
        parent::publish();
    }
}
