<?php

declare(strict_types=1);

namespace VorpalBunny\Laravel;

use Illuminate\Contracts\Foundation\Application;
use Illuminate\Queue\Connectors\ConnectorInterface;

final class Connector implements ConnectorInterface
{
    public const DRIVER = 'vorpal';

    public function __construct(private readonly Application $app)
    {
    }

    /** @param array<array-key, mixed> $config */
    public function connect(#[\SensitiveParameter] array $config): VorpalQueue
    {
        return new VorpalQueue($this->app, new Settings($config));
    }
}
