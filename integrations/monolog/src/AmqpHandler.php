<?php

declare(strict_types=1);

namespace VorpalBunny\Monolog;

use Monolog\Formatter\FormatterInterface;
use Monolog\Formatter\JsonFormatter;
use Monolog\Handler\AbstractProcessingHandler;
use Monolog\Level;
use Monolog\LogRecord;
use Psr\Log\LogLevel;
use VorpalBunny\FlushException;
use VorpalBunny\Publisher;
use VorpalBunny\UnavailableException;
use VorpalBunny\UnconfirmedException;

/**
 * Sends what Monolog's own AmqpHandler sends, without waiting for the broker. Once made it never throws: its trouble
 * goes to PHP's error log, with the records that it could not send.
 */
class AmqpHandler extends AbstractProcessingHandler
{
    /** After a call has waited in vain for the broker, none waits for this many seconds. */
    private const REST_SECONDS = 10;

    private readonly Publisher $publisher;
    /** @var array<string, mixed> */
    private array $extraAttributes = [];
    private bool $isPublishing = false;
    private bool $hasDeferred = false;
    private float $restsUntil = 0.0;

    /**
     * @param Publisher|string $broker An address, or an object that nothing else defers messages on.
     * @param value-of<Level::VALUES>|value-of<Level::NAMES>|Level|LogLevel::* $level
     */
    public function __construct(
        #[\SensitiveParameter] Publisher|string $broker,
        protected readonly string $exchangeName,
        int|string|Level $level = Level::Debug,
        bool $bubble = true,
    ) {
        parent::__construct($level, $bubble);
        $this->publisher = is_string($broker) ? new \VorpalBunny($broker) : $broker;
    }

    /** @return array<string, mixed> */
    public function getExtraAttributes(): array
    {
        return $this->extraAttributes;
    }

    /** @param array<string, mixed> $extraAttributes Properties, under ext-amqp's or php-amqplib's names. */
    public function setExtraAttributes(array $extraAttributes): self
    {
        $this->extraAttributes = $extraAttributes;
        return $this;
    }

    public function handle(LogRecord $record): bool
    {
        try {
            return parent::handle($record);
        } catch (\Throwable $trouble) {
            self::complain($trouble->getMessage(), $record->message);
            return false;
        }
    }

    /** Long-running servers and workers call it between requests or jobs. */
    public function reset(): void
    {
        $this->flush();
        parent::reset();
    }

    /** Monolog calls it when the handler is destroyed. */
    public function close(): void
    {
        // A web server has not sent all of the response yet, and the extension flushes once it has. A script has to
        // flush here, or a record that fails would change its exit status.
        if (PHP_SAPI === 'cli') {
            $this->flush();
        }
    }

    protected function write(LogRecord $record): void
    {
        $body = self::body($record->formatted);
        if ($this->isPublishing) {
            self::complain('it was logged while another was being sent', $body);
            return;
        }
        $this->isPublishing = true;
        try {
            if (microtime(true) < $this->restsUntil) {
                self::complain('the broker is away', $body);
                return;
            }
            $routingKey = $this->getRoutingKey($record);
            $this->publisher->publishDeferred($this->exchangeName, $routingKey, $body, $this->properties(), false);
            $this->hasDeferred = true;
        } catch (\Throwable $trouble) {
            $this->restAfter($trouble);
            self::complain($trouble->getMessage(), $body);
        } finally {
            $this->isPublishing = false;
        }
    }

    protected function getRoutingKey(LogRecord $record): string
    {
        return strtolower("{$record->level->name}.$record->channel");
    }

    protected function getDefaultFormatter(): FormatterInterface
    {
        return new JsonFormatter(appendNewline: false);
    }

    private function flush(): void
    {
        if (!$this->hasDeferred) {
            return;
        }
        $this->hasDeferred = false;
        try {
            $this->publisher->flush();
        } catch (FlushException $failed) {
            foreach ($failed->failures as ['exception' => $trouble, 'message' => $body]) {
                $this->restAfter($trouble);
                self::complain($trouble->getMessage(), $body);
            }
        } catch (\Throwable $trouble) {
            self::complain($trouble->getMessage(), '(all since the last flush)');
        }
    }

    private function restAfter(\Throwable $trouble): void
    {
        if ($trouble instanceof UnavailableException || $trouble instanceof UnconfirmedException) {
            $this->restsUntil = microtime(true) + self::REST_SECONDS;
        }
    }

    /** @return array<string, mixed> */
    private function properties(): array
    {
        $properties = $this->extraAttributes + ['content_type' => 'application/json'];
        if (isset($properties['application_headers'])) {
            $properties['headers'] = self::unwrap($properties['application_headers'], 'getNativeData');
            unset($properties['application_headers']);
        }
        return $properties;
    }

    private static function body(mixed $formatted): string
    {
        // GelfMessageFormatter gives an object.
        return is_string($formatted) ? $formatted : json_encode(
            self::unwrap($formatted, 'toArray'),
            JSON_THROW_ON_ERROR | JSON_INVALID_UTF8_SUBSTITUTE,
        );
    }

    /** For an object of a library that need not be installed: what its method gives. Other values stay as they are. */
    private static function unwrap(mixed $value, string $method): mixed
    {
        $getter = [$value, $method];
        return is_object($value) && is_callable($getter) ? $getter() : $value;
    }

    /** Not through a logger, which could lead back here. */
    private static function complain(string $why, string $record): void
    {
        error_log("VorpalBunny: a log record may not have reached RabbitMQ ($why): " . addcslashes($record, "\0..\37"));
    }
}
