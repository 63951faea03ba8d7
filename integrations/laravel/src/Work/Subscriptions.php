<?php

declare(strict_types=1);

namespace VorpalBunny\Laravel\Work;

use Psr\Log\LoggerInterface;
use VorpalBunny\Delivery;
use VorpalBunny\Exception;
use VorpalBunny\Laravel\Settings;
use VorpalBunny\Laravel\Topology;
use VorpalBunny\Subscription;
use VorpalBunny\UnavailableException;
use VorpalBunny\UnconfirmedException;

/** A worker's subscriptions. Each queue has its own, since Laravel orders and pauses the queues one by one. */
final class Subscriptions
{
    private const NOT_FOUND = 404;

    /** @var array<array-key, Subscription> By queue, as are the rest. */
    private array $open = [];
    /** @var array<array-key, float> When the worker last asked for a job. A paused subscription has no entry. */
    private array $askedAt = [];
    /** @var array<array-key, Exception> Why a queue cannot be read now. */
    private array $troubles = [];

    public function __construct(private readonly Settings $settings, private readonly LoggerInterface $log)
    {
    }

    /** It does not wait. An outage or a missing queue is logged once, and gives null. */
    public function next(string $queue): ?Delivery
    {
        try {
            $subscription = $this->open[$queue] ??= $this->subscribe($queue);
            if (!isset($this->askedAt[$queue])) {
                $subscription->resume();
            }
            $this->askedAt[$queue] = microtime(true);
            $delivery = $subscription->next(0);
            $this->note($queue, $delivery === null ? $subscription->outage() : null);
            return $delivery;
        } catch (Exception $trouble) {
            unset($this->open[$queue], $this->askedAt[$queue]);
            if (!self::mayPass($trouble)) {
                throw $trouble;
            }
            $this->note($queue, $trouble);
            return null;
        }
    }

    /** For after next() has given null: whether the broker itself says that no job is ready. */
    public function isEmpty(string $queue): bool
    {
        $trouble = $this->troubles[$queue] ?? null;
        try {
            // A classic queue whose node is down is "not found" too, and keeps its jobs. inspectQueue() throws then.
            return $trouble === null ? $this->open[$queue]->isEmpty() : $trouble->getCode() === self::NOT_FOUND
                && $this->settings->address->forReceiving()->inspectQueue($queue) === null;
        } catch (Exception) {
            // The next call of next() meets the same trouble, and reports it.
            return false;
        }
    }

    /** Returns true as soon as a queue that is not paused has a job. */
    public function wait(float $seconds): bool
    {
        $active = array_values(array_intersect_key($this->open, $this->askedAt));
        if ($active === []) {
            usleep(max(0, (int) ($seconds * 1e6)));
            return false;
        }
        return Subscription::select($active, $seconds) !== null;
    }

    /** Gives back the prefetched jobs of each queue that the worker has not asked about since $time. */
    public function pauseUnasked(float $time = INF): void
    {
        foreach ($this->askedAt as $queue => $askedAt) {
            if ($askedAt < $time) {
                unset($this->askedAt[$queue]);
                try {
                    $this->open[$queue]->pause();
                } catch (Exception $trouble) {
                    $this->note((string) $queue, $trouble);
                }
            }
        }
    }

    public function close(): void
    {
        foreach ($this->open as $subscription) {
            $subscription->close();
        }
        [$this->open, $this->askedAt] = [[], []];
    }

    private function subscribe(string $queue): Subscription
    {
        [$bunny, $layout] = [$this->settings->address->forReceiving(), $this->settings->layout];
        // Behind an exchange, the queues and their bindings are the application's to declare.
        if ($layout->exchange === '') {
            (new Topology($bunny))->ensureQueue($queue, $layout->queueArguments($queue));
        }
        $arguments = array_filter(['x-priority' => $this->settings->consumerPriority]);
        return $bunny->subscribe($queue, $this->settings->prefetch, $arguments);
    }

    private function note(string $queue, ?Exception $trouble): void
    {
        $wasTroubled = isset($this->troubles[$queue]);
        if ($trouble !== null) {
            $this->troubles[$queue] = $trouble;
            if (!$wasTroubled) {
                $this->log->error("Queue '$queue' cannot be read, and the worker waits: {$trouble->getMessage()}");
            }
        } elseif ($wasTroubled) {
            unset($this->troubles[$queue]);
            $this->log->info("Queue '$queue' can be read again.");
        }
    }

    private static function mayPass(Exception $trouble): bool
    {
        return $trouble instanceof UnavailableException || $trouble instanceof UnconfirmedException
            || $trouble->getCode() === self::NOT_FOUND;
    }
}
