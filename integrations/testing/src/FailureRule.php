<?php

declare(strict_types=1);

namespace VorpalBunny\Testing;

use VorpalBunny\Exception;
use VorpalBunny\FlushException;
use VorpalBunny\UnconfirmedException;
use VorpalBunny\UnroutableException;

/**
 * One call of InMemoryPublisher::fail().
 *
 * @internal
 */
final class FailureRule
{
    private const NO_ROUTE = 312;

    /**
     * @param class-string<Exception> $class
     * @param ?\Closure(Message): bool $when
     */
    public function __construct(
        private readonly string $class,
        private ?int $times,
        private readonly ?\Closure $when,
        private readonly ?int $code,
    ) {
        if (!self::canBefallOneMessage($class)) {
            throw new \InvalidArgumentException("A publish cannot fail with $class; name a class such as "
                . 'VorpalBunny\UnavailableException. For a FlushException, fail the deferred messages');
        }
        if ($times !== null && $times < 0) {
            throw new \InvalidArgumentException("\$times cannot be negative, and is $times");
        }
    }

    /** The exception for this message, or null if the rule lets it through. */
    public function judge(Message $message): ?Exception
    {
        $isUnroutable = is_a($this->class, UnroutableException::class, true);
        if ($this->times === 0 || ($this->when !== null && !($this->when)($message))) {
            return null;
        }
        // A broker confirms a message that has no route, unless it is mandatory.
        if ($isUnroutable && !$message->mandatory) {
            return null;
        }
        if ($this->times !== null) {
            $this->times--;
        }
        // @mago-expect analysis:unsafe-instantiation (the extension's exceptions all keep PHP's constructor)
        $exception = new $this->class(
            "the test made this message fail (exchange '$message->exchange', routing key '$message->routing_key')",
            $this->code ?? ($isUnroutable ? self::NO_ROUTE : 0),
        );
        if ($exception instanceof UnconfirmedException) {
            $exception->message_id = $message->message_id;
        }
        return $exception;
    }

    private static function canBefallOneMessage(string $class): bool
    {
        return is_a($class, Exception::class, true) && !is_a($class, FlushException::class, true);
    }
}
