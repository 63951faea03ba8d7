<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Laravel;

use Illuminate\Contracts\Queue\ShouldBeEncrypted;

final class SecretTask extends Task implements ShouldBeEncrypted
{
    public ?int $priority = 7;
}
