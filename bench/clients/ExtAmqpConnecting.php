<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Clients;

final class ExtAmqpConnecting extends ExtAmqp
{
    protected const OPEN = 'connect';
}
