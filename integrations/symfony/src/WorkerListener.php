<?php

declare(strict_types=1);

namespace VorpalBunny\Symfony;

use Symfony\Component\Console\Event\ConsoleCommandEvent;
use Symfony\Component\Console\Event\ConsoleSignalEvent;
use Symfony\Component\EventDispatcher\EventSubscriberInterface;
use Symfony\Component\Messenger\Event\WorkerMessageFailedEvent;
use Symfony\Component\Messenger\Event\WorkerMessageHandledEvent;
use Symfony\Component\Messenger\Event\WorkerRunningEvent;
use Symfony\Component\Messenger\Event\WorkerStartedEvent;
use Symfony\Component\Messenger\Event\WorkerStoppedEvent;

/** Follows Symfony's worker through its events, for the decisions that concern all of its transports together. */
final class WorkerListener implements EventSubscriberInterface
{
    /** @var array<string, \Closure(?array<string>): list<Consumer>> By transport. */
    private array $transports = [];
    private ?WorkerRun $run = null;
    private ?WorkerLimits $limits = null;

    public static function getSubscribedEvents(): array
    {
        return [
            'console.command' => 'onCommand',
            'console.signal' => 'onSignal',
            WorkerStartedEvent::class => 'onStarted',
            WorkerMessageHandledEvent::class => 'beforeSettling',
            WorkerMessageFailedEvent::class => 'beforeSettling',
            WorkerRunningEvent::class => 'onRunning',
            WorkerStoppedEvent::class => 'onStopped',
        ];
    }

    public function onCommand(ConsoleCommandEvent $event): void
    {
        if ($event->getCommand()?->getName() === 'messenger:consume') {
            $this->limits = WorkerLimits::ofCommand($event->getInput());
        }
    }

    public function onSignal(ConsoleSignalEvent $event): void
    {
        // That one is the tick of --keepalive.
        if ($event->getHandlingSignal() !== SIGALRM) {
            $this->run?->interrupt();
        }
    }

    public function onStarted(WorkerStartedEvent $event): void
    {
        $metadata = $event->getWorker()->getMetadata();
        [$consumers, $hasOthers] = [[], false];
        /** @var ?array<string> $queues */
        $queues = $metadata->getQueueNames() ?: null;
        foreach (array_map(strval(...), $metadata->getTransportNames()) as $name) {
            if (isset($this->transports[$name])) {
                $consumers[$name] = $this->transports[$name]($queues);
            } else {
                $hasOthers = true;
            }
        }
        $this->run = new WorkerRun(array_filter($consumers), $hasOthers, $this->limits ?? new WorkerLimits());
        $this->limits = null;
    }

    public function beforeSettling(): void
    {
        $this->run?->beforeSettling();
    }

    public function onRunning(WorkerRunningEvent $event): void
    {
        $this->run?->endRound($event->isWorkerIdle());
    }

    public function onStopped(): void
    {
        $this->run?->close();
        $this->run = null;
    }

    /**
     * @internal
     * @param \Closure(?array<string>): list<Consumer> $consumers Gives those for some of its queues, or for all.
     */
    public function register(string $transport, \Closure $consumers): void
    {
        $this->transports[$transport] = $consumers;
    }

    /** @internal */
    public function isRunning(): bool
    {
        return $this->run !== null;
    }

    /** @internal */
    public function handOut(Receipt $receipt, Consumer $source): void
    {
        $this->run?->handOut($receipt, $source);
    }

    /**
     * @internal For a transport that has found nothing.
     * @param list<Consumer> $consumers Its own.
     * @return bool Whether it should look again.
     */
    public function awaitMessage(string $transport, array $consumers, float $since): bool
    {
        if ($consumers === []) {
            return false;
        }
        $run = $this->run?->serves($transport) === true
            ? $this->run
            : new WorkerRun([$transport => $consumers], false, new WorkerLimits(sleep: 0.0));
        return $run->awaitMessage($transport, $since);
    }

    /** @internal */
    public function mayWaitForBroker(float $since): bool
    {
        return $this->run?->mayWaitForBroker($since) ?? (new WorkerLimits())->mayWaitForBroker($since);
    }
}
