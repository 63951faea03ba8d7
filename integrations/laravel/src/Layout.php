<?php

declare(strict_types=1);

namespace VorpalBunny\Laravel;

/** The array `options.queue`: where jobs are routed, and what their queues are declared with. */
final class Layout
{
    public readonly string $exchange;
    public readonly string $exchangeType;
    public readonly bool $prioritizesRetries;
    private readonly string $routingKey;
    private readonly int $maxPriority;
    private readonly bool $isQuorum;
    private readonly bool $reroutesFailed;
    private readonly string $failedExchange;
    private readonly string $failedRoutingKey;

    public function __construct(Options $options)
    {
        $this->exchange = $options->text('exchange');
        $this->exchangeType = $options->word('exchange_type', 'direct');
        $this->routingKey = $options->text('exchange_routing_key', '%s');
        $this->prioritizesRetries = $options->flag('prioritize_delayed');
        $this->maxPriority = (int) $options->number('queue_max_priority', 2);
        $this->isQuorum = $options->flag('quorum');
        $this->reroutesFailed = $options->flag('reroute_failed');
        $this->failedExchange = $options->text('failed_exchange');
        $this->failedRoutingKey = $options->text('failed_routing_key', '%s.failed');
    }

    public function routingKey(string $queue): string
    {
        return self::format($this->routingKey, $queue);
    }

    /** @return array<string, int|string> */
    public function queueArguments(string $queue): array
    {
        $arguments = match (true) {
            $this->isQuorum => ['x-queue-type' => 'quorum'],
            $this->prioritizesRetries => ['x-max-priority' => $this->maxPriority],
            default => [],
        };
        return !$this->reroutesFailed ? $arguments : $arguments + [
            'x-dead-letter-exchange' => $this->failedExchange,
            'x-dead-letter-routing-key' => self::format($this->failedRoutingKey, $queue),
        ];
    }

    private static function format(string $pattern, string $queue): string
    {
        return ltrim(sprintf($pattern, $queue), '.');
    }
}
