<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

use VorpalBunny\Delivery;
use VorpalBunny\Laravel\VorpalJob;

/** Runs a campaign's message, which is no Laravel payload, as a job. */
final class LaravelJob extends VorpalJob
{
    public function fire(): void
    {
        // A stand-in, so that the message is settled through the driver alone.
        $standIn = new Delivery($this->getRawBody(), properties: $this->delivery()->properties);
        try {
            $this->container->make(Handler::class)($standIn);
        } catch (\LogicException $invalid) {
            $this->fail($invalid);
        }
        $standIn->settlement() === 'requeued' ? $this->release(1) : $this->delete();
    }

    public function payload(): array
    {
        return ['job' => \stdClass::class, 'data' => []];
    }
}
