<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Clients;

class Ours extends Client
{
    protected \VorpalBunny $bunny;
    protected array $properties;

    public function connect(): void
    {
        // A wide deadline, so that a disk that stalls under 1 MB messages shows as time and not as an error.
        $this->bunny = new \VorpalBunny($this->address, call_timeout: 30.0);
        $this->properties = $this->headers ? ['headers' => $this->headers] : [];
    }

    public function publish(): void
    {
        $this->bunny->publish('', $this->queue, $this->body, $this->properties);
    }

    public function publishMany(int $count): void
    {
        while ($count--) {
            $this->bunny->publishDeferred('', $this->queue, $this->body, $this->properties);
        }
        $this->bunny->flush();
    }
}
