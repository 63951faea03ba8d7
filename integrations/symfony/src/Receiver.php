<?php

declare(strict_types=1);

namespace VorpalBunny\Symfony;

use Symfony\Component\Messenger\Envelope;
use Symfony\Component\Messenger\Exception\MessageDecodingFailedException;
use VorpalBunny\Delivery;
use VorpalBunny\Exception;

/** @internal Gives a worker its messages. */
final class Receiver
{
    /** @var array<string, Consumer> By queue. */
    private array $consumers = [];
    private readonly CrashGuard $guard;
    private ?Receipt $last = null;

    public function __construct(
        private readonly string $transport,
        private readonly Settings $settings,
        private readonly Decoder $decoder,
        private readonly WorkerListener $worker,
        private readonly Log $log,
    ) {
        $this->guard = new CrashGuard($settings->broker, $log);
        foreach ($settings->topology->queues as $queue) {
            $this->consumers[$queue] = new Consumer($queue, $settings, $log);
        }
    }

    /**
     * @param array<string> $queues Those of other transports are left out, since --queues applies to them all.
     * @return list<Consumer>
     */
    public function consumers(array $queues): array
    {
        $consumers = [];
        foreach ($queues as $queue) {
            if (isset($this->consumers[$queue])) {
                $consumers[] = $this->consumers[$queue];
            }
        }
        return $consumers;
    }

    /**
     * One message from each queue that has any, so that the queues take turns as they do on amqp://.
     *
     * @param array<string> $queues
     * @return \Generator<int, Envelope>
     */
    public function receive(array $queues): \Generator
    {
        [$consumers, $isEmpty, $since] = [$this->consumers($queues), true, microtime(true)];
        do {
            foreach ($consumers as $consumer) {
                $this->last?->rejectIfDue();
                $receipt = $this->last = $this->take($consumer);
                if ($receipt !== null) {
                    $isEmpty = false;
                    $this->worker->handOut($receipt, $consumer);
                    yield $this->decode($receipt);
                }
            }
        } while ($isEmpty && $this->worker->awaitMessage($this->transport, $consumers, $since));
    }

    public function close(): void
    {
        foreach ($this->consumers as $consumer) {
            $consumer->close();
        }
    }

    private function take(Consumer $consumer): ?Receipt
    {
        do {
            $delivery = $consumer->next();
            $receipt = $delivery === null ? null : $this->guard->admit($delivery);
        } while ($delivery !== null && $receipt === null);
        return $receipt;
    }

    private function decode(Receipt $receipt): Envelope
    {
        try {
            return $this->decoder->decode($receipt);
        } catch (MessageDecodingFailedException $error) {
            $this->keepUndecodable($receipt->delivery, $error);
            $receipt->reject();
            $receipt->rejectIfDue();
            throw $error;
        }
    }

    /** Its class may only be missing until the deploy is over, and the failure transport cannot take it undecoded. */
    private function keepUndecodable(Delivery $delivery, \Throwable $cause): void
    {
        [$bunny, $dead] = [$this->settings->broker, "$delivery->queue.dead"];
        try {
            if ($bunny->inspectQueue($dead) === null) {
                $bunny->declareQueue($dead, 'quorum', arguments: ['x-delivery-limit' => 2_147_483_647]);
            }
            // @mago-expect analysis:possibly-invalid-argument
            $bunny->publish('', $dead, $delivery->body, ['expiration' => null] + $delivery->properties);
        } catch (Exception $error) {
            $this->log->error("a message that cannot be decoded stays in the queue $delivery->queue", $cause);
            throw $error;
        }
        $this->log->error("a message that cannot be decoded was moved to the queue $dead", $cause);
    }
}
