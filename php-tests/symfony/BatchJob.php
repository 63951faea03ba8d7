<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Symfony;

final class BatchJob
{
}
