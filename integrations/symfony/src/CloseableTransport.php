<?php

declare(strict_types=1);

namespace VorpalBunny\Symfony;

use Symfony\Component\Messenger\Envelope;
use Symfony\Component\Messenger\Transport\CloseableTransportInterface;
use Symfony\Component\Messenger\Transport\Receiver\KeepaliveReceiverInterface;

/** The transport on Symfony 7.3 and later, which have these two interfaces. */
final class CloseableTransport extends Transport implements CloseableTransportInterface, KeepaliveReceiverInterface
{
    /** There is nothing to do: the extension's own thread sends the heartbeats while a handler runs. */
    public function keepalive(Envelope $envelope, ?int $seconds = null): void
    {
    }
}
