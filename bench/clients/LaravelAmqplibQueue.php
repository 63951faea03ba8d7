<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Clients;

use Illuminate\Contracts\Queue\Queue as QueueContract;
use Illuminate\Queue\Connectors\ConnectorInterface;
use Illuminate\Queue\NullQueue;
use PhpAmqpLib\Channel\AMQPChannel;
use PhpAmqpLib\Connection\AMQPConnectionConfig;
use PhpAmqpLib\Connection\AMQPConnectionFactory;
use PhpAmqpLib\Message\AMQPMessage;

/**
 * The usual Laravel driver on php-amqplib. Each request connects, looks for the queue on a spare channel, since a miss
 * closes it, and publishes with no confirm. A worker polls with basic.get.
 */
final class LaravelAmqplibQueue extends NullQueue implements ConnectorInterface
{
    private AMQPChannel $channel;
    private string $queue;

    public function connect(array $config): QueueContract
    {
        $address = new AMQPConnectionConfig();
        $address->setPort($config['hosts'][0]['port']);
        $connection = AMQPConnectionFactory::create($address);
        $spare = $connection->channel();
        $spare->queue_declare($this->queue = $config['queue'], passive: true);
        $spare->close();
        $this->channel = $connection->channel();
        return $this;
    }

    public function push($job, $data = '', $queue = null): void
    {
        $this->enqueueUsing($job, $this->createPayload($job, $this->queue, $data), $queue, null, function ($payload) {
            $message = new AMQPMessage($payload, ['content_type' => 'application/json', 'delivery_mode' => 2]);
            $this->channel->basic_publish($message, '', $this->queue, true);
        });
    }

    public function pop($queue = null): ?LaravelAmqplibJob
    {
        $message = $this->channel->basic_get($queue);
        return $message ? new LaravelAmqplibJob($this->container, $message, $this->connectionName, $queue) : null;
    }
}
