<?php

declare(strict_types=1);

namespace VorpalBunny\Laravel;

use VorpalBunny\FlushException;
use VorpalBunny\UnroutableException;

/**
 * Publishes new jobs, and declares where they go once for each session.
 *
 * @psalm-import-type Properties from Message
 */
final class Sender
{
    private const NOT_FOUND = 404;

    private bool $isGathering = false;

    public function __construct(private readonly \VorpalBunny $bunny, private readonly Settings $settings)
    {
    }

    /** @param ?string $exchange In place of the configured one, and $type likewise. */
    public function send(string $queue, Message $message, ?string $exchange = null, ?string $type = null): void
    {
        $exchange ??= $this->settings->layout->exchange;
        $key = $this->settings->layout->routingKey($queue);
        $this->declare($exchange, $type ?? $this->settings->layout->exchangeType, $key);
        $publish = $this->isGathering ? $this->bunny->publishDeferred(...) : $this->bunny->publish(...);
        $publish($exchange, $key, $message->body, $message->properties, $this->settings->mandatory);
    }

    /**
     * Waits once for the confirms of all that $dispatch sends.
     *
     * @param \Closure(): void $dispatch
     */
    public function together(\Closure $dispatch): void
    {
        [$wasGathering, $this->isGathering] = [$this->isGathering, true];
        try {
            $dispatch();
        } finally {
            $this->isGathering = $wasGathering;
            $this->flush();
        }
    }

    private function flush(): void
    {
        try {
            $this->bunny->flush();
        } catch (FlushException $failed) {
            foreach ($failed->failures as ['exception' => $cause]) {
                if (!$cause instanceof UnroutableException && $cause->getCode() !== self::NOT_FOUND) {
                    throw $failed;
                }
            }
            // The queue or exchange may have been deleted since it was declared. publish() declares it again.
            foreach ($failed->failures as $job) {
                ['exchange' => $exchange, 'routing_key' => $key, 'message' => $body] = $job;
                /** @var Properties $properties */
                $properties = $job['properties'];
                $this->bunny->publish($exchange, $key, $body, $properties, $this->settings->mandatory);
            }
        }
    }

    private function declare(string $exchange, string $type, string $key): void
    {
        $layout = $this->settings->layout;
        $wanted = $exchange === '' ? ['queue', $key, $layout->queueArguments($key)] : ['exchange', $exchange, $type];
        $this->bunny->setup(
            'laravel ' . hash('xxh128', serialize($wanted)),
            static fn (\VorpalBunny $bunny) => $exchange === ''
                ? (new Topology($bunny))->ensureQueue($key, $layout->queueArguments($key))
                : (new Topology($bunny))->ensureExchange($exchange, $type),
        );
    }
}
