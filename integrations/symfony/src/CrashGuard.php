<?php

declare(strict_types=1);

namespace VorpalBunny\Symfony;

use VorpalBunny\Delivery;
use VorpalBunny\Exception;

/**
 * @internal Tells a message that took its worker down from those that were only prefetched beside it.
 *
 * The broker marks them all as redelivered. So before such a message runs, an empty queue is declared that is named
 * after it, and afterwards that marker is deleted. A message that finds its marker has begun and not finished.
 */
final class CrashGuard
{
    /** On the copy of a message that has crashed, so that its first delivery gets a marker too. */
    public const HEADER = 'x-vorpal-crashed';
    private const MARKER_LIFE_MS = 86_400_000;
    /**
     * A marker takes milliseconds, and a restart may return hundreds of messages. So a worker makes this many at
     * once, and then one a second. That is enough, as a message that crashes goes back to the head of its queue.
     */
    private const BURST = 5;

    private float $allowance = self::BURST;
    private float $countedAt = 0.0;

    public function __construct(private readonly \VorpalBunny $bunny, private readonly Log $log)
    {
    }

    /** @return ?Receipt Null if the message has gone back to its queue instead. */
    public function admit(Delivery $delivery): ?Receipt
    {
        // The extension counts an attempt of its own when a job outlasts the broker's consumer timeout.
        if ($delivery->attempt > 1) {
            return new Receipt($delivery, hasCrashed: true);
        }
        if (!$this->deservesMarker($delivery)) {
            return new Receipt($delivery);
        }
        $marker = substr($delivery->queue, 0, 200) . '.running.'
            . hash('xxh128', $delivery->queue . serialize($delivery->properties) . $delivery->body);
        try {
            $hasCrashed = $delivery->redelivered && $this->bunny->inspectQueue($marker) !== null;
            if (!$hasCrashed) {
                $this->bunny->declareQueue($marker, 'classic', arguments: ['x-expires' => self::MARKER_LIFE_MS]);
            } elseif (!isset($delivery->properties['message_id'])) {
                $this->requeueWithId($delivery);
                $this->delete($marker);
                return null;
            }
            return new Receipt($delivery, $hasCrashed, fn () => $this->delete($marker));
        } catch (Exception $error) {
            $this->log->error('if the next message crashes this worker, that will not count as an attempt', $error);
            return new Receipt($delivery);
        }
    }

    private function deservesMarker(Delivery $delivery): bool
    {
        if (isset($delivery->headers[self::HEADER])) {
            return true;
        }
        if (!$delivery->redelivered) {
            return false;
        }
        // Quorum queues count returns, and since RabbitMQ 4.3 they leave out those from a worker that stopped in order.
        $returns = (int) ($delivery->headers['x-delivery-count'] ?? 0);
        if ($returns === 0 && isset($delivery->headers['x-acquired-count'])) {
            return false;
        }
        $now = microtime(true);
        $this->allowance = min(self::BURST, $this->allowance + $now - $this->countedAt);
        $this->countedAt = $now;
        if ($this->allowance < 1) {
            return $returns > 2;
        }
        $this->allowance--;
        return true;
    }

    /** With no id, the marker may be that of an identical message which another worker is running now. */
    private function requeueWithId(Delivery $delivery): void
    {
        $properties = array_replace_recursive($delivery->properties, ['headers' => [self::HEADER => true]]);
        // @mago-expect analysis:possibly-invalid-argument
        $this->bunny->publish('', $delivery->queue, $delivery->body, $properties);
        $delivery->ack();
    }

    private function delete(string $marker): void
    {
        try {
            $this->bunny->deleteQueue($marker);
        } catch (Exception $error) {
            $this->log->error("the empty queue $marker is left to expire", $error);
        }
    }
}
