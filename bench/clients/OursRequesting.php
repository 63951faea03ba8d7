<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Clients;

final class OursRequesting extends Ours
{
    public function publish(): void
    {
        $reply = $this->bunny->request('', $this->queue, $this->body);
        $reply->body === $this->body || throw new \RuntimeException('The reply is wrong');
    }
}
