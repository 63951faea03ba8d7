<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

use PhpAmqpLib\Connection\AMQPStreamConnection;
use PhpAmqpLib\Message\AMQPMessage;
use VorpalBunny\Tests\Rig\Cluster;

/**
 * A client that answers before the confirm, as php-amqplib does by default. It is here to be caught:
 * a campaign that passed it would prove nothing.
 */
final class HastyVisit extends Visit
{
    public function run(string $address): void
    {
        // It cannot use the gateway.
        $port = preg_match('/^amqp:.*:(\d+)$/', $address, $found) ? (int) $found[1] : Cluster::PORTS[0];
        try {
            $connection = new AMQPStreamConnection('127.0.0.1', $port, 'guest', 'guest');
            $channel = $connection->channel();
            foreach ($this->messages(1, 4) as $message) {
                $this->ledger->write(new Entry($message, Outcome::NoAnswer));
                $properties = ['delivery_mode' => 2, 'message_id' => $message];
                $channel->basic_publish(new AMQPMessage(self::body($message), $properties), '', $this->queue);
                $this->ledger->write(new Entry($message, Outcome::Confirmed, 'publish'));
            }
            $connection->close();
        } catch (\Exception) {
            // Its caller has had its answers by now.
        }
    }
}
