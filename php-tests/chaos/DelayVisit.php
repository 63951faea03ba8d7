<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

/** Each message has a delay of up to 4 s, so that every fault finds some on each rung and between the rungs. */
final class DelayVisit extends OurVisit
{
    protected function properties(): array
    {
        return ['delay' => $this->random->getInt(1, 4000) / 1000];
    }
}
