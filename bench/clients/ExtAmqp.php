<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Clients;

/** ext-amqp at its best: pconnect(), and in bulk a single wait after the last message. */
class ExtAmqp extends Client
{
    protected const OPEN = 'pconnect';

    protected \AMQPChannel $channel;
    protected \AMQPExchange $exchange;
    /** Shared with the confirm callback, which must not hold this object or it would outlive its round. */
    private int $sent = 0;

    public static function channel(string $address): \AMQPChannel
    {
        $connection = new \AMQPConnection(['host' => '127.0.0.1', 'port' => parse_url($address, PHP_URL_PORT)]);
        $connection->{static::OPEN}();
        return new \AMQPChannel($connection);
    }

    public function connect(): void
    {
        $sent = &$this->sent;
        $this->channel = static::channel($this->address);
        $this->channel->confirmSelect();
        $this->channel->setConfirmCallback(
            static function (int $tag) use (&$sent): bool {
                return $tag < $sent;
            },
            static fn () => throw new \RuntimeException('The broker nacked a message'),
        );
        $this->channel->setReturnCallback(static fn () => throw new \RuntimeException('A message came back'));
        $this->exchange = new \AMQPExchange($this->channel);
    }

    public function publish(): void
    {
        $this->publishMany(1);
    }

    public function publishMany(int $count): void
    {
        $this->sent += $count;
        $attributes = ['delivery_mode' => 2] + ($this->headers ? ['headers' => $this->headers] : []);
        while ($count--) {
            $attributes['message_id'] = self::messageId();
            $attributes['timestamp'] = time();
            $this->exchange->publish($this->body, $this->routingKey(), AMQP_MANDATORY, $attributes);
        }
        $this->channel->waitForConfirm(30);
    }

    protected function routingKey(): string
    {
        return $this->queue;
    }
}
