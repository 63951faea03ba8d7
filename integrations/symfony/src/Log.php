<?php

declare(strict_types=1);

namespace VorpalBunny\Symfony;

use Psr\Log\LoggerInterface;

/** @internal Reports one transport's trouble to the application's logger, or else to PHP's error log. */
final class Log
{
    public function __construct(private readonly string $transport, private readonly ?LoggerInterface $logger)
    {
    }

    public function error(string $consequence, \Throwable $cause): void
    {
        $line = "VorpalBunny transport \"$this->transport\": $consequence: {$cause->getMessage()}";
        if ($this->logger === null) {
            error_log($line);
        }
        $this->logger?->error($line, ['exception' => $cause]);
    }
}
