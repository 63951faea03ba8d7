<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

/** A deferred batch every time, which gives workers enough to do. */
final class BulkVisit extends OurVisit
{
    protected function publishSome(): void
    {
        $this->defer($this->messages(10, 40));
    }
}
