<?php

declare(strict_types=1);

namespace VorpalBunny\Laravel;

use Illuminate\Support\Arr;
use Illuminate\Support\Facades\Crypt;
use VorpalBunny\Delivery;

/**
 * A job as it travels, in the format of vyuldashev/laravel-queue-rabbitmq, so that the two can share queues.
 *
 * @psalm-type Properties = array{headers?: array, priority?: ?int, delay?: ?int, expiration?: ?string}
 */
final class Message
{
    /** @param Properties $properties */
    private function __construct(
        public readonly string $body,
        public readonly ?string $id,
        public readonly array $properties,
    ) {
    }

    /**
     * @param ?object $job What the payload was made from. Without it, a priority is looked for in the payload.
     * @param int $attempts How many have been made.
     * @param array<array-key, mixed> $inherited The properties of the message that this is a copy of.
     */
    public static function of(
        string $payload,
        Layout $layout,
        ?object $job = null,
        int $attempts = 0,
        int $delay = 0,
        array $inherited = [],
    ): self {
        $fields = Arr::wrap(json_decode($payload, true));
        $id = is_scalar($fields['id'] ?? null) ? (string) $fields['id'] : null;
        $priority = self::integer($job === null ? self::priorityIn($fields) : $job->priority ?? null)
            ?? ($layout->prioritizesRetries ? $attempts : self::integer($inherited['priority'] ?? null));
        /** @var Properties $properties */
        $properties = [
            'headers' => ['laravel' => ['attempts' => $attempts]] + Arr::wrap($inherited['headers'] ?? []),
            'priority' => $priority === null ? null : max(0, min(255, $priority)),
            'delay' => $delay > 0 ? $delay : null,
        ] + $inherited + ['content_type' => 'application/json', 'correlation_id' => $id];
        return new self($payload, $id, $properties);
    }

    /** How many attempts were made before this delivery. */
    public static function attemptsBefore(Delivery $delivery): int
    {
        $counted = max(0, min(self::integer(Arr::get($delivery->headers, 'laravel.attempts')) ?? 0, 2 ** 31));
        // The extension counts an attempt of its own when a job outlasts the broker's consumer timeout.
        return $counted + $delivery->attempt - 1;
    }

    private static function integer(mixed $value): ?int
    {
        return is_numeric($value) ? (int) $value : null;
    }

    /** @param array<array-key, mixed> $payload */
    private static function priorityIn(array $payload): mixed
    {
        /** @var array{commandName?: scalar, command?: scalar} $data */
        $data = Arr::wrap($payload['data'] ?? []);
        [$class, $command] = [$data['commandName'] ?? null, $data['command'] ?? null];
        if (!is_string($class) || !is_string($command) || !property_exists($class, 'priority')) {
            return null;
        }
        $serialized = str_starts_with($command, 'O:') ? $command : (string) Crypt::decrypt($command);
        // Waking the job itself would query its models. Laravel leaves out a property that has its default value.
        $inert = (object) @unserialize($serialized, ['allowed_classes' => false]);
        return ((array) $inert + get_class_vars($class))['priority'] ?? null;
    }
}
