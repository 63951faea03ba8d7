<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Clients;

use PhpAmqpLib\Channel\AMQPChannel;
use PhpAmqpLib\Connection\AMQPStreamConnection;
use PhpAmqpLib\Message\AMQPMessage;

final class Amqplib extends Client
{
    private AMQPStreamConnection $connection;
    private AMQPChannel $channel;

    public function connect(): void
    {
        require_once 'PhpAmqpLib/autoload.php';
        $port = parse_url($this->address, PHP_URL_PORT);
        $this->connection = new AMQPStreamConnection('127.0.0.1', $port, 'guest', 'guest');
        $this->channel = $this->connection->channel();
        $this->channel->confirm_select();
    }

    public function publish(): void
    {
        $properties = ['delivery_mode' => 2, 'message_id' => self::messageId(), 'timestamp' => time()];
        $this->channel->basic_publish(new AMQPMessage($this->body, $properties), '', $this->queue, true);
        $this->channel->wait_for_pending_acks_returns(30);
    }
}
