<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Clients;

/**
 * A request with ext-amqp at its quickest: pconnect(), direct reply-to, and no confirm. Its channel ends with the
 * page, so each page opens one and starts a consumer.
 */
final class ExtAmqpRequesting extends Client
{
    private const REPLY_TO = 'amq.rabbitmq.reply-to';

    private \AMQPQueue $replies;
    private \AMQPExchange $exchange;

    public function connect(): void
    {
        $channel = ExtAmqp::channel($this->address);
        $this->exchange = new \AMQPExchange($channel);
        $this->replies = new \AMQPQueue($channel);
        $this->replies->setName(self::REPLY_TO);
        $this->replies->consume(null, AMQP_AUTOACK);
    }

    public function publish(): void
    {
        $id = self::messageId();
        $this->exchange->publish($this->body, $this->queue, AMQP_MANDATORY, [
            'reply_to' => self::REPLY_TO,
            'correlation_id' => $id,
            'message_id' => $id,
            'timestamp' => time(),
            'expiration' => '3000',
        ]);
        $this->replies->consume(function (\AMQPEnvelope $reply): bool {
            $reply->getBody() === $this->body || throw new \RuntimeException('The reply is wrong');
            return false;
        }, AMQP_JUST_CONSUME);
    }
}
