<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

use PhpAmqpLib\Channel\AMQPChannel;
use PhpAmqpLib\Connection\AMQPStreamConnection;
use PhpAmqpLib\Exception\AMQPExceptionInterface;
use PhpAmqpLib\Message\AMQPMessage;
use PhpAmqpLib\Wire\AMQPTable;

/** Sets up queues and reads them through php-amqplib, so that our client is never its own witness. */
final class Observer
{
    private const TIMEOUT = 30;

    private ?AMQPStreamConnection $connection = null;

    /** @param list<int> $ports The first that answers is used. */
    public function __construct(private readonly array $ports = [5672], private readonly string $vhost = '/')
    {
    }

    /**
     * Runs $action on a new channel, so that neither a refusal nor a broker restart affects the next one.
     *
     * @param callable(AMQPChannel): mixed $action
     */
    public function onChannel(callable $action): mixed
    {
        try {
            $channel = ($this->connection ??= $this->connect())->channel();
        } catch (AMQPExceptionInterface) {
            $channel = ($this->connection = $this->connect())->channel();
        }
        try {
            return $action($channel);
        } finally {
            $channel->close();
        }
    }

    public function declareQueue(string $queue, array|AMQPTable $arguments = []): void
    {
        $table = is_array($arguments) ? new AMQPTable($arguments) : $arguments;
        $this->onChannel(fn ($channel) => $channel->queue_declare($queue, false, true, false, false, false, $table));
    }

    public function declareExchange(string $exchange, string $type = 'direct'): void
    {
        $this->onChannel(fn ($channel) => $channel->exchange_declare($exchange, $type, false, true, false));
    }

    public function bind(string $queue, string $exchange, string $routingKey = ''): void
    {
        $this->onChannel(fn ($channel) => $channel->queue_bind($queue, $exchange, $routingKey));
    }

    public function deleteQueue(string $queue): void
    {
        $this->onChannel(fn ($channel) => $channel->queue_delete($queue));
    }

    /** @param iterable<string|AMQPMessage> $messages Confirmed on return. Strings are sent persistent. */
    public function publish(string $routingKey, iterable $messages, string $exchange = ''): void
    {
        $this->onChannel(function (AMQPChannel $channel) use ($routingKey, $messages, $exchange): void {
            $channel->confirm_select();
            foreach ($messages as $message) {
                $message = is_string($message) ? new AMQPMessage($message, ['delivery_mode' => 2]) : $message;
                $channel->basic_publish($message, $exchange, $routingKey);
            }
            $channel->wait_for_pending_acks(self::TIMEOUT);
        });
    }

    /** Messages that are ready. */
    public function count(string $queue): int
    {
        return $this->onChannel(fn ($channel) => $channel->queue_declare($queue, true)[1]);
    }

    public function consumers(string $queue): int
    {
        return $this->onChannel(fn ($channel) => $channel->queue_declare($queue, true)[2]);
    }

    public function waitForCount(string $queue, int $atLeast, float $seconds = 15): void
    {
        Wait::until(fn () => $this->count($queue) >= $atLeast, "$atLeast messages in $queue", $seconds);
    }

    /**
     * Takes every message that is ready, one at a time.
     *
     * @param callable(AMQPMessage): mixed $visit
     */
    public function each(string $queue, callable $visit): void
    {
        $this->onChannel(function (AMQPChannel $channel) use ($queue, $visit): void {
            // A consumer is the fast way, but only basic.get can tell that a queue is empty.
            $ready = $channel->queue_declare($queue, true)[1];
            if ($ready > 100) {
                $take = function (AMQPMessage $message) use (&$ready, $visit): void {
                    $ready--;
                    $visit($message);
                };
                $tag = $channel->basic_consume($queue, no_ack: true, callback: $take);
                while ($ready > 0) {
                    $channel->wait(timeout: self::TIMEOUT);
                }
                $channel->basic_cancel($tag);
            }
            while ($message = $channel->basic_get($queue, true)) {
                $visit($message);
            }
        });
    }

    /** @return list<AMQPMessage> Every message that was ready. */
    public function drain(string $queue): array
    {
        $messages = new \ArrayObject();
        $this->each($queue, $messages->append(...));
        return $messages->getArrayCopy();
    }

    /** @return list<string> Of every message that was ready. */
    public function bodies(string $queue): array
    {
        return array_map(fn (AMQPMessage $message) => $message->getBody(), $this->drain($queue));
    }

    /** Takes the message of a queue that has to hold exactly one. */
    public function only(string $queue): AMQPMessage
    {
        $messages = $this->drain($queue);
        return count($messages) === 1 ? $messages[0] : throw new \LengthException("$queue held " . count($messages));
    }

    /** With tables and arrays as PHP arrays, and timestamps as DateTime. */
    public static function headers(AMQPMessage $message): array
    {
        return $message->has('application_headers') ? $message->get('application_headers')->getNativeData() : [];
    }

    private function connect(): AMQPStreamConnection
    {
        $login = ['host' => '127.0.0.1', 'user' => 'guest', 'password' => 'guest', 'vhost' => $this->vhost];
        $connection = AMQPStreamConnection::create_connection(
            array_map(fn (int $port) => ['port' => $port] + $login, $this->ports),
            [
                'read_write_timeout' => self::TIMEOUT,
                'channel_rpc_timeout' => self::TIMEOUT,
                'context' => stream_context_create(['socket' => ['tcp_nodelay' => true]]),
            ],
        );
        $connection->set_close_on_destruct(false);
        return $connection;
    }
}
