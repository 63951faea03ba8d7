<?php

declare(strict_types=1);

namespace VorpalBunny\Testing;

use VorpalBunny\Exception;
use VorpalBunny\FlushException;
use VorpalBunny\Publisher;
use VorpalBunny\UnavailableException;

/** A Publisher for an application's tests. It needs no broker, records each message, and can be told to fail. */
final class InMemoryPublisher implements Publisher
{
    /** @var list<Message> */
    private array $published = [];
    /** @var list<Message> Deferred, and not sent yet. */
    private array $deferred = [];
    /** How many deferred messages have been sent since the last flush. */
    private int $unreported = 0;
    /**
     * @var list<array{index: int, exchange: string, routing_key: string, message: string,
     *     properties: array<array-key, mixed>, exception: Exception}> Those of them that failed.
     */
    private array $failures = [];
    /** @var list<FailureRule> */
    private array $rules = [];

    public function publish(
        string $exchange,
        string $routing_key,
        string $message,
        array $properties = [],
        bool $mandatory = true,
        bool $immediate = false,
    ): bool {
        if ($immediate) {
            throw new \InvalidArgumentException('$immediate must be false, as RabbitMQ 3.0 removed it');
        }
        $given = new Message($exchange, $routing_key, $message, $properties, $mandatory);
        // Order is kept, so what was deferred goes first. Its failures still wait for flush().
        $this->sendDeferred();
        $exception = $this->send($given);
        return $exception === null ? true : throw $exception;
    }

    public function publishDeferred(
        string $exchange,
        string $routing_key,
        string $message,
        array $properties = [],
        bool $mandatory = true,
    ): void {
        $this->deferred[] = new Message($exchange, $routing_key, $message, $properties, $mandatory);
    }

    public function flush(): int
    {
        $this->sendDeferred();
        [$count, $failures] = [$this->unreported, $this->failures];
        [$this->unreported, $this->failures] = [0, []];
        if ($failures === []) {
            return $count;
        }
        $first = $failures[0]['exception']->getMessage();
        $exception = new FlushException(count($failures) . " of the deferred messages failed, the first with: $first");
        $exception->failures = $failures;
        throw $exception;
    }

    /** @return list<Message> What a broker would have confirmed, in order. A message that failed is not here. */
    public function published(): array
    {
        return $this->published;
    }

    /** @return list<Message> What was deferred, and waits for the next flush() or publish(). */
    public function deferred(): array
    {
        return $this->deferred;
    }

    /**
     * Makes messages fail from now on. A deferred one fails when it is sent, and flush() reports it.
     * Where several calls apply to a message, the earliest decides.
     *
     * @param class-string<Exception> $exception
     * @param ?int $times How many messages. With null, all of them until recover().
     * @param ?callable(Message): bool $when Chooses the messages. With null, any.
     * @param ?int $code The broker's reply code, such as 403. By default 312 for no route, and otherwise 0.
     */
    public function fail(
        string $exception = UnavailableException::class,
        ?int $times = null,
        ?callable $when = null,
        ?int $code = null,
    ): void {
        $this->rules[] = new FailureRule($exception, $times, $when === null ? null : $when(...), $code);
    }

    /** Undoes every fail(). */
    public function recover(): void
    {
        $this->rules = [];
    }

    private function sendDeferred(): void
    {
        [$messages, $this->deferred] = [$this->deferred, []];
        foreach ($messages as $message) {
            $index = $this->unreported++;
            $exception = $this->send($message);
            if ($exception !== null) {
                $this->failures[] = [
                    'index' => $index,
                    'exchange' => $message->exchange,
                    'routing_key' => $message->routing_key,
                    'message' => $message->body,
                    'properties' => $message->propertiesAsSent(),
                    'exception' => $exception,
                ];
            }
        }
    }

    private function send(Message $message): ?Exception
    {
        foreach ($this->rules as $rule) {
            $exception = $rule->judge($message);
            if ($exception !== null) {
                return $exception;
            }
        }
        $this->published[] = $message;
        return null;
    }
}
