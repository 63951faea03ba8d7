<?php

declare(strict_types=1);

namespace VorpalBunny\Laravel;

/** A connection's entry in config/queue.php, checked. */
final class Settings
{
    public readonly Address $address;
    public readonly Layout $layout;
    public readonly string $queue;
    public readonly bool $afterCommit;
    public readonly bool $mandatory;
    public readonly int $prefetch;
    public readonly int $consumerPriority;
    /** The seconds until a job comes again, if its handler neither deleted nor released it. */
    public readonly int $retryAfter;
    /** Empty for the driver's own. */
    public readonly string $jobClass;

    /** @param array<array-key, mixed> $values */
    public function __construct(#[\SensitiveParameter] array $values)
    {
        $config = new Options($values);
        $options = $config->section('options');
        $queueOptions = $options->section('queue');

        if ($config->word('worker', 'default') !== 'default') {
            throw $config->error('worker', "must be 'default': this driver has no Horizon support, nor queue classes");
        }
        $this->address = new Address($config, $options);
        $this->layout = new Layout($queueOptions);
        $this->jobClass = $queueOptions->text('job');
        $this->queue = $config->text('queue', 'default');
        $this->afterCommit = $config->flag('after_commit');
        $this->mandatory = $config->flag('mandatory', true);
        $this->prefetch = (int) $config->number('prefetch', 500);
        $this->consumerPriority = (int) $config->number('consumer_priority');
        $this->retryAfter = (int) $config->number('retry_after', 90);

        // Every connection opens at its first use and has TCP keepalive, and every idle worker blocks.
        $config->ignore('driver', 'lazy', 'block_for');
        $options->ignore('keepalive');
        foreach ([$config, $options, $queueOptions] as $section) {
            $section->refuseUnread();
        }
    }
}
