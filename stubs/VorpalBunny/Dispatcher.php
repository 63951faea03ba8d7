<?php

namespace VorpalBunny;

/** Publishes and handles named events. */
class Dispatcher
{
    /**
     * @param Publisher $bunny Any is enough for dispatch(). declare() and listen() need a VorpalBunny.
     * @param string $exchange A topic exchange, declared when it is found missing. With '', each event goes
     *     straight to the queue that has its name.
     */
    public function __construct(Publisher $bunny, string $exchange = 'events')
    {
    }

    /**
     * Returning proves that the broker has the event.
     *
     * @param mixed $payload Anything but a string is sent as JSON.
     * @throws UnroutableException No queue listens for the event, and $mandatory is true.
     */
    public function dispatch(string $event, mixed $payload = '', array $properties = [], bool $mandatory = true): void
    {
    }

    /**
     * @param string $pattern Words with dots between. `*` stands for one word, and `#` for any number.
     * @param callable(Delivery): mixed $listener All that match run, in order, on every attempt.
     */
    public function on(string $pattern, callable $listener): static
    {
    }

    /**
     * Calls the listeners for one delivery, with no broker involved.
     *
     * @throws \DomainException None matches.
     */
    public function handle(Delivery $delivery): void
    {
    }

    /** Creates the queue and its dead queue, and adds a binding for each pattern. It removes none. */
    public function declare(string $queue): void
    {
    }

    /**
     * declare(), and then VorpalBunny::consume() with handle() as the handler.
     *
     * @param string|list<string> $queue Each is bound to every pattern.
     * @param list<int|float> $retry
     */
    public function listen(
        string|array $queue,
        ?int $prefetch = null,
        array $retry = [5, 30, 300],
        ?int $limit = null,
        ?float $seconds = null,
        ?callable $on_error = null,
        ?callable $on_tick = null,
    ): int {
    }
}
