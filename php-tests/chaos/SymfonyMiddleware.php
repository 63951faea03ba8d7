<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

use Symfony\Component\Messenger\Envelope;
use Symfony\Component\Messenger\Exception\RecoverableMessageHandlingException;
use Symfony\Component\Messenger\Middleware\MiddlewareInterface;
use Symfony\Component\Messenger\Middleware\StackInterface;
use Symfony\Component\Messenger\Stamp\TransportMessageIdStamp;
use VorpalBunny\Delivery;

/** Gives Messenger's jobs to the campaign's Handler. That needs the message id, which only a middleware sees. */
final class SymfonyMiddleware implements MiddlewareInterface
{
    public Handler $handler;

    public function handle(Envelope $envelope, StackInterface $stack): Envelope
    {
        $properties = ['message_id' => $envelope->last(TransportMessageIdStamp::class)->getId()];
        $delivery = new Delivery($envelope->getMessage()->name, properties: $properties);
        ($this->handler)($delivery);
        return $delivery->settlement() === 'requeued' ? throw new RecoverableMessageHandlingException() : $envelope;
    }
}
