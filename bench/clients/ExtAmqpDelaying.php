<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Clients;

use VorpalBunny\Bench\Harness\Delays;

/** What Symfony's transport does for each delayed message, with confirms on. The address names the queues' type. */
final class ExtAmqpDelaying extends ExtAmqp
{
    private const EXCHANGE = 'delays';

    public function connect(): void
    {
        parent::connect();
        $this->exchange->setName(self::EXCHANGE);
        $this->exchange->setType(AMQP_EX_TYPE_DIRECT);
        $this->exchange->setFlags(AMQP_DURABLE);
        $this->exchange->declareExchange();
    }

    protected function routingKey(): string
    {
        [$milliseconds, $type] = [Delays::nextMilliseconds(), explode('?type=', $this->address)[1]];
        $queue = new \AMQPQueue($this->channel);
        $queue->setName($name = "delay_{$this->queue}_{$milliseconds}_$type");
        $queue->setFlags(AMQP_DURABLE);
        $queue->setArguments([
            'x-queue-type' => $type,
            'x-message-ttl' => $milliseconds,
            // Declaring a quorum queue again does not put off its expiry, which would then take messages with it.
            'x-expires' => $milliseconds + ($type === 'quorum' ? 3_600_000 : 10_000),
            'x-dead-letter-exchange' => '',
            'x-dead-letter-routing-key' => $this->queue,
        ]);
        $queue->declareQueue();
        $queue->bind(self::EXCHANGE, $name);
        return $name;
    }
}
