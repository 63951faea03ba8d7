<?php

use VorpalBunny\DeadLetter;
use VorpalBunny\Delivery;
use VorpalBunny\Publisher;
use VorpalBunny\Subscription;

/**
 * A handle on a RabbitMQ session that belongs to the process and outlives the request.
 * Creating one is cheap and opens nothing. Tests may extend or mock it.
 */
class VorpalBunny implements Publisher
{
    /**
     * @param string $host A host, or an amqp://, amqps://, http:// or https:// URL; commas separate several
     *     hosts. Whatever a URL gives overrides the other arguments.
     * @param int $session_timeout How many idle seconds a JSON-RPC server keeps the session.
     * @param float $call_timeout How many seconds one call may take in all.
     * @param array{connection_name?: string, heartbeat?: int, cacertfile?: string, certfile?: string,
     *     keyfile?: string, key_passphrase?: string, password_file?: string, server_name_indication?: string,
     *     auth_mechanism?: 'plain'|'external', vhost?: string, call_timeout?: float, session_timeout?: int,
     *     connection_timeout?: float, headers?: array<string, mixed>|callable(): array<string, mixed>,
     *     delay_prefix?: string} $options One that is false or '' counts as not given.
     * @throws InvalidArgumentException
     */
    public function __construct(
        #[SensitiveParameter] string $host = 'localhost',
        ?int $port = null,
        string $user = 'guest',
        #[SensitiveParameter] string $pass = 'guest',
        string $vhost = '/',
        int $session_timeout = 300,
        float $call_timeout = 3.0,
        #[SensitiveParameter] array $options = [],
    ) {
    }

    public function publish(
        string $exchange,
        string $routing_key,
        string $message,
        array $properties = [],
        bool $mandatory = true,
        bool $immediate = false,
    ): bool {
    }

    public function publishDeferred(
        string $exchange,
        string $routing_key,
        string $message,
        array $properties = [],
        bool $mandatory = true,
    ): void {
    }

    public function flush(): int
    {
    }

    /**
     * Publishes a message and returns its reply. The request expires with the timeout, and a late reply is dropped.
     * It also throws what publish() throws.
     *
     * @param array<string, mixed> $properties As for publish(), without `reply_to` and `delay`.
     * @param float $timeout Seconds, for the whole call.
     * @throws VorpalBunny\NoReplyException The broker has the request, and no reply came in time.
     */
    public function request(
        string $exchange,
        string $routing_key,
        string $message,
        array $properties = [],
        float $timeout = 3.0,
    ): VorpalBunny\Delivery {
    }

    /**
     * Returns if a publish could reach the broker now. It needs no permission, and leaves no message behind.
     *
     * @throws VorpalBunny\UnavailableException The broker or the gateway is down, silent or blocked.
     * @throws VorpalBunny\AuthenticationException
     */
    public function ping(): void
    {
    }

    /**
     * Runs $declare once for this session, not once for each request. It runs again after a reconnect, and after a
     * publish has met a missing exchange or found no route; publish() then sends that message once more.
     *
     * @param string $name Put a hash of the settings in it, so that new settings are declared.
     * @param callable(static): mixed $declare If it throws, it does not count as done.
     */
    public function setup(string $name, callable $declare): void
    {
    }

    /** Afterwards the exchange exists with these settings. One with other settings is refused with 406. */
    public function declareExchange(
        string $name,
        string $type = 'direct',
        bool $durable = true,
        bool $auto_delete = false,
        array $arguments = [],
    ): void {
    }

    /**
     * Afterwards the queue exists with these settings. One with other settings is refused with 406.
     *
     * @param 'classic'|'quorum'|'stream'|null $type With null the broker chooses.
     */
    public function declareQueue(
        string $name,
        ?string $type = null,
        bool $durable = true,
        bool $auto_delete = false,
        array $arguments = [],
    ): void {
    }

    public function bindQueue(string $queue, string $exchange, string $routing_key = '', array $arguments = []): void
    {
    }

    public function unbindQueue(string $queue, string $exchange, string $routing_key = '', array $arguments = []): void
    {
    }

    public function bindExchange(
        string $destination,
        string $source,
        string $routing_key = '',
        array $arguments = [],
    ): void {
    }

    public function unbindExchange(
        string $destination,
        string $source,
        string $routing_key = '',
        array $arguments = [],
    ): void {
    }

    /** @return ?array{messages: int, consumers: int} Ready messages and consumers, or null for a missing queue. */
    public function inspectQueue(string $name): ?array
    {
    }

    /** @return int How many messages it removed. */
    public function purgeQueue(string $name): int
    {
    }

    /** @return int How many messages the queue held. A missing queue is no error. */
    public function deleteQueue(string $name): int
    {
    }

    public function deleteExchange(string $name): void
    {
    }

    /**
     * Starts receiving on a connection of its own. The caller loops, and settles each delivery.
     *
     * @param string|list<string> $queue An earlier queue is served first. Leave it empty for a private queue that lasts
     *     as long as the subscription.
     * @param int $prefetch The most unsettled messages from each queue. Below that, it follows the caller's speed.
     * @param array $arguments Consumer arguments, such as x-priority or x-stream-offset.
     */
    public function subscribe(string|array $queue = '', int $prefetch = 10, array $arguments = []): Subscription
    {
    }

    /**
     * Takes one message, on a connection that the process keeps. Unless it is settled, it goes back to the queue when
     * the request ends.
     *
     * @return ?Delivery Null means that the queue was empty. An outage throws.
     */
    public function get(string $queue): ?Delivery
    {
    }

    /**
     * Calls the handler for each message. Returning acks it, a LogicException sends it to "$queue.dead",
     * and anything else thrown retries it. It waits for a broker that is away, and ends on $limit, $seconds, stop(),
     * SIGTERM, SIGINT or SIGQUIT.
     *
     * @param string|list<string> $queue An earlier queue is served first. Each has its own retries and dead queue.
     * @param callable(Delivery): mixed $handler
     * @param ?int $prefetch The most messages to hold from each queue. Below that, it follows the handler's speed.
     * @param list<int|float> $retry The seconds before the second attempt, the third, and so on.
     * @param ?callable(Throwable, Delivery): mixed $on_error Hears of each failure, in place of the error log.
     * @param ?callable(): mixed $on_tick Called after each message, and once a second while idle.
     * @return int How many deliveries the handler saw, failed ones included.
     */
    public function consume(
        string|array $queue,
        callable $handler,
        ?int $prefetch = null,
        array $retry = [5, 30, 300],
        ?int $limit = null,
        ?float $seconds = null,
        ?callable $on_error = null,
        ?callable $on_tick = null,
    ): int {
    }

    /**
     * As consume(), for up to $size messages at a time, or those that came within $wait seconds of the first.
     * Returning acks, and throwing retries, those that the handler has not settled. After a LogicException they are
     * handled again one by one, and a message that has failed before is always handled alone.
     *
     * @param string|list<string> $queue
     * @param callable(list<Delivery>): mixed $handler
     * @param list<int|float> $retry
     * @param ?callable(Throwable, Delivery): mixed $on_error Called for each message that fails.
     * @param ?callable(): mixed $on_tick Called after each batch, and once a second while idle.
     * @return int How many deliveries the handler saw. $limit counts these too.
     */
    public function consumeBatch(
        string|array $queue,
        callable $handler,
        int $size = 100,
        float $wait = 0.2,
        array $retry = [5, 30, 300],
        ?int $limit = null,
        ?float $seconds = null,
        ?callable $on_error = null,
        ?callable $on_tick = null,
    ): int {
    }

    /**
     * Lets consume() or listen() finish the current message, and then return. In a handler it ends the call
     * that runs that handler; in a signal handler, or outside any, all of this object's.
     */
    public function stop(): void
    {
    }

    /**
     * @return iterable<int, DeadLetter> What "$queue.dead" held when it began, oldest first. Those that are neither
     *     replayed nor discarded stay there, in order.
     * @throws VorpalBunny\RefusedException Neither the queue nor its dead queue exists.
     */
    public function deadLetters(string $queue): iterable
    {
    }

    /**
     * @return int How many messages it moved from "$queue.dead" to $queue, where each starts again at attempt 1.
     * @throws VorpalBunny\RefusedException Neither the queue nor its dead queue exists.
     */
    public function replayDeadLetters(string $queue, ?int $limit = null): int
    {
    }

    /**
     * The publishing sessions of this process, oldest first. `opened` counts connections or JSON-RPC sessions.
     *
     * @return list<array{url: string, transport: 'jsonrpc'|'amqp', connected: bool, opened: int, published: int,
     *     failed: int}>
     */
    public static function sessions(): array
    {
    }
}
