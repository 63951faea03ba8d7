<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Laravel;

use VorpalBunny\Laravel\VorpalJob;

/** As an application writes one for messages that are not Laravel's. */
final class ForeignJob extends VorpalJob
{
    public function fire()
    {
        Task::note("{$this->getRawBody()}#{$this->attempts()}");
        $this->attempts() === 1 ? $this->release() : $this->delete();
    }

    public function getName()
    {
        return 'foreign';
    }
}
