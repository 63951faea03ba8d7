<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Symfony;

use Symfony\Component\Messenger\Handler\Acknowledger;
use Symfony\Component\Messenger\Handler\BatchHandlerInterface;
use Symfony\Component\Messenger\Handler\BatchHandlerTrait;

/** Writes the size of each batch in the application's journal. */
final class BatchHandler implements BatchHandlerInterface
{
    use BatchHandlerTrait;

    public function __construct(private readonly string $directory)
    {
    }

    public function __invoke(BatchJob $job, ?Acknowledger $ack = null): mixed
    {
        return $this->handle($job, $ack);
    }

    private function process(array $jobs): void
    {
        file_put_contents("$this->directory/runs", count($jobs) . "\n", FILE_APPEND);
        array_map(fn (array $job) => $job[1]->ack(), $jobs);
    }

    private function getBatchSize(): int
    {
        return 50;
    }
}
