<?php

declare(strict_types=1);

namespace VorpalBunny\Symfony;

use VorpalBunny\RefusedException;

/** @internal A transport's exchange, queues and bindings, declared exactly as Symfony's amqp transport does. */
final class Topology
{
    private const DURABLE = 2;
    private const PASSIVE = 4;
    private const AUTO_DELETE = 16;
    private const UNSUPPORTED_FLAGS = [8 => 'exclusive', 32 => 'internal'];
    private const INTEGER_ARGUMENTS = [
        'x-delay', 'x-expires', 'x-max-length', 'x-max-length-bytes', 'x-max-priority', 'x-message-ttl',
        'x-delivery-limit',
    ];
    /** On Symfony's delay queues, these change when a message arrives, where, or whether it does. */
    private const UNSUPPORTED_DELAY_ARGUMENTS = [
        'x-message-ttl', 'x-dead-letter-exchange', 'x-dead-letter-routing-key', 'x-max-length', 'x-max-length-bytes',
    ];

    public readonly string $exchange;
    public readonly string $defaultRoutingKey;
    /** @var list<string> */
    public readonly array $queues;
    public readonly bool $isAutomatic;
    private readonly string $delayExchange;
    /** @var list<\Closure(\VorpalBunny): void> */
    private array $steps = [];
    private readonly string $digest;

    public function __construct(Options $options)
    {
        $this->isAutomatic = $options->flag('auto_setup') ?? true;
        $this->digest = hash('xxh128', serialize([$options->table('exchange'), $options->table('queues')]));

        $exchange = $options->section('exchange')
            ->allowOnly(['name', 'type', 'default_publish_routing_key', 'flags', 'arguments', 'bindings']);
        $this->exchange = $exchange->text('name') ?? '';
        $this->defaultRoutingKey = $exchange->text('default_publish_routing_key') ?? '';
        if ($this->exchange !== '') {
            $this->planExchange($exchange);
        }

        $queues = $options->section('queues');
        $this->queues = $queues->names();
        foreach ($this->queues as $queue) {
            $this->planQueue($queue, $queues->section($queue));
        }

        $delay = $options->section('delay')
            ->allowOnly(['exchange_name', 'queue_name_pattern', 'arguments', 'daily_delay_queues']);
        $this->delayExchange = $delay->text('exchange_name') ?? 'delays';
        foreach (array_intersect($delay->section('arguments')->names(), self::UNSUPPORTED_DELAY_ARGUMENTS) as $name) {
            throw $delay->error("arguments.$name", 'cannot be honoured: all delays share the same queues');
        }
    }

    /** With auto_setup, declares it unless this session has done so. */
    public function ensure(\VorpalBunny $bunny): void
    {
        if ($this->isAutomatic) {
            $bunny->setup("symfony.$this->digest", $this->declare(...));
        }
    }

    public function declare(\VorpalBunny $bunny): void
    {
        foreach ($this->steps as $step) {
            $step($bunny);
        }
    }

    /** We never use it, but servers that are still on amqp:// with auto_setup off count on setup-transports for it. */
    public function declareSymfonyDelayExchange(\VorpalBunny $bunny): void
    {
        if ($this->delayExchange !== '') {
            $bunny->declareExchange($this->delayExchange);
        }
    }

    private function planExchange(Options $options): void
    {
        [$name, $type, $flags] = [$this->exchange, $options->text('type') ?? 'fanout', self::flags($options)];
        $arguments = $options->table('arguments');
        // A passive exchange is someone else's. If it is missing, the first binding or publish says so.
        if (($flags & self::PASSIVE) === 0) {
            $this->steps[] = static fn (\VorpalBunny $bunny) => $bunny->declareExchange(
                $name,
                $type,
                ($flags & self::DURABLE) !== 0,
                ($flags & self::AUTO_DELETE) !== 0,
                $arguments,
            );
        }
        $sources = $options->section('bindings');
        foreach ($sources->names() as $source) {
            $binding = $sources->section($source)->allowOnly(['binding_keys', 'binding_arguments']);
            $match = $binding->table('binding_arguments');
            foreach ($binding->texts('binding_keys') ?: throw $binding->error('binding_keys', 'is needed') as $key) {
                $this->steps[] = static fn (\VorpalBunny $bunny) => $bunny->bindExchange($name, $source, $key, $match);
            }
        }
    }

    private function planQueue(string $name, Options $options): void
    {
        $options->allowOnly(['binding_keys', 'binding_arguments', 'flags', 'arguments']);
        [$flags, $arguments] = [self::flags($options), $options->table('arguments')];
        foreach (array_intersect(self::INTEGER_ARGUMENTS, array_keys($arguments)) as $argument) {
            $arguments[$argument] = is_numeric($arguments[$argument])
                ? (int) $arguments[$argument]
                : throw $options->error("arguments.$argument", 'must be an integer');
        }
        $this->steps[] = static function (\VorpalBunny $bunny) use ($name, $flags, $arguments): void {
            if (($flags & self::PASSIVE) === 0) {
                [$isDurable, $isAutoDelete] = [($flags & self::DURABLE) !== 0, ($flags & self::AUTO_DELETE) !== 0];
                $bunny->declareQueue($name, null, $isDurable, $isAutoDelete, $arguments);
            } elseif ($bunny->inspectQueue($name) === null) {
                throw new RefusedException("the queue '$name' is passive, and does not exist", 404);
            }
        };
        [$exchange, $match] = [$this->exchange, $options->table('binding_arguments')];
        foreach ($exchange === '' ? [] : $options->texts('binding_keys') ?? [''] as $key) {
            $this->steps[] = static fn (\VorpalBunny $bunny) => $bunny->bindQueue($name, $exchange, $key, $match);
        }
    }

    private static function flags(Options $options): int
    {
        $flags = $options->integer('flags') ?? self::DURABLE;
        foreach (self::UNSUPPORTED_FLAGS as $bit => $meaning) {
            if (($flags & $bit) !== 0) {
                throw $options->error('flags', "cannot be honoured with the bit $bit ($meaning)");
            }
        }
        return $flags;
    }
}
