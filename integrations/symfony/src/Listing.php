<?php

declare(strict_types=1);

namespace VorpalBunny\Symfony;

use Symfony\Component\Messenger\Envelope;
use Symfony\Component\Messenger\Exception\MessageDecodingFailedException;
use Symfony\Component\Messenger\Stamp\ErrorDetailsStamp;
use Symfony\Component\Messenger\Stamp\MessageDecodingFailedStamp;

/**
 * @internal Serves the messenger:failed commands. AMQP cannot look into a queue, so this takes the messages and holds
 * them unacknowledged. Those that are not retried or removed go back to their places.
 */
final class Listing
{
    /** @var array<int, Receipt> In the order in which they were read. */
    private array $held = [];

    public function __construct(private readonly Settings $settings, private readonly Decoder $decoder)
    {
    }

    public function __destruct()
    {
        $this->release();
    }

    /** @return \Generator<int, Envelope> */
    public function all(int $limit): \Generator
    {
        foreach ($limit > 0 ? $this->receipts() : [] as $receipt) {
            yield $this->decode($receipt);
            if (--$limit === 0) {
                return;
            }
        }
    }

    public function find(string $id): ?Envelope
    {
        foreach ($this->receipts() as $receipt) {
            if (Decoder::id($receipt->delivery) === $id) {
                return $this->decode($receipt);
            }
        }
        return null;
    }

    /** How many it holds, which the broker does not count as ready. */
    public function count(): int
    {
        return count(array_filter($this->held, static fn (Receipt $receipt): bool => $receipt->delivery->isLive()));
    }

    public function release(): void
    {
        [$held, $this->held] = [$this->held, []];
        foreach ($held as $receipt) {
            if ($receipt->delivery->isLive()) {
                $receipt->delivery->release();
            }
        }
    }

    /** @return \Generator<int, Receipt> Those that it holds already, and then the rest of each queue. */
    private function receipts(): \Generator
    {
        foreach ($this->held as $index => $receipt) {
            if ($receipt->delivery->isLive()) {
                yield $receipt;
            } else {
                unset($this->held[$index]);
            }
        }
        $this->settings->topology->ensure($this->settings->broker);
        foreach ($this->settings->topology->queues as $queue) {
            while (($delivery = $this->settings->broker->get($queue)) !== null) {
                yield $this->held[] = new Receipt($delivery);
            }
        }
    }

    /** One that cannot be decoded is listed as its error, so that it can be removed and does not hide the others. */
    private function decode(Receipt $receipt): Envelope
    {
        try {
            return $this->decoder->decode($receipt);
        } catch (MessageDecodingFailedException $error) {
            $stamps = [new MessageDecodingFailedStamp(), ErrorDetailsStamp::create($error)];
            return Decoder::stamp(new Envelope($error, $stamps), $receipt);
        }
    }
}
