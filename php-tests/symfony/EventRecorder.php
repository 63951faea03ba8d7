<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Symfony;

use Symfony\Component\EventDispatcher\EventSubscriberInterface;
use Symfony\Component\Messenger\Event\WorkerMessageFailedEvent;
use Symfony\Component\Messenger\Event\WorkerRunningEvent;

/** Writes down each attempt that Messenger charges, and each time that it believes the queues to be empty. */
final class EventRecorder implements EventSubscriberInterface
{
    public function __construct(private readonly string $directory)
    {
    }

    public static function getSubscribedEvents(): array
    {
        return [WorkerMessageFailedEvent::class => 'onFailed', WorkerRunningEvent::class => 'onRunning'];
    }

    public function onFailed(WorkerMessageFailedEvent $event): void
    {
        file_put_contents("$this->directory/charges", "{$event->getEnvelope()->getMessage()->name}\n", FILE_APPEND);
    }

    public function onRunning(WorkerRunningEvent $event): void
    {
        $event->isWorkerIdle() && file_put_contents("$this->directory/idle", "idle\n", FILE_APPEND);
    }
}
