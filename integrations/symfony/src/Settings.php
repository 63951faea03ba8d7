<?php

declare(strict_types=1);

namespace VorpalBunny\Symfony;

/** @internal What a transport's options mean for VorpalBunny. One that cannot be honoured is refused here. */
final class Settings
{
    private const SYMFONY = [
        'host', 'port', 'vhost', 'user', 'login', 'password', 'queues', 'exchange', 'delay', 'auto_setup', 'heartbeat',
        'confirm_timeout', 'connect_timeout', 'read_timeout', 'write_timeout', 'rpc_timeout', 'cacert', 'cert', 'key',
        'verify', 'sasl_method', 'connection_name', 'prefetch_count', 'persistent', 'retry', 'frame_max', 'channel_max',
    ];
    private const OURS = [
        'gateway', 'mandatory', 'call_timeout', 'password_file', 'delay_prefix', 'key_passphrase',
        'server_name_indication',
    ];
    /** The extension holds far fewer, unless a batch handler asks for more. */
    private const DEFAULT_PREFETCH_CEILING = 10_000;

    public readonly \VorpalBunny $broker;
    /** The gateway if there is one, or else the broker. */
    public readonly \VorpalBunny $publisher;
    public readonly Topology $topology;
    public readonly bool $mandatory;
    public readonly int $prefetch;

    public function __construct(private readonly Options $options)
    {
        $options->allowOnly([...self::SYMFONY, ...self::OURS]);
        $this->topology = new Topology($options);
        $this->mandatory = $options->flag('mandatory') ?? true;
        $this->prefetch = min($options->integer('prefetch_count') ?? self::DEFAULT_PREFETCH_CEILING, 65_535);

        $hosts = implode(',', $options->texts('host') ?? []) ?: 'localhost';
        $scheme = $options->usesTls ? 'amqps' : 'amqp';
        $this->broker = $this->connect("$scheme://$hosts", $options->integer('port'), $this->brokerOptions());
        $gateway = trim($options->text('gateway') ?? '');
        if ($gateway !== '' && preg_match('~^https?://~i', $gateway) !== 1) {
            throw $options->error('gateway', 'must be a URL, such as http://127.0.0.1:15670');
        }
        $this->publisher = $gateway === '' ? $this->broker : $this->connect($gateway, null, []);
    }

    /** @param array<string, string|int|float|null> $own */
    private function connect(string $address, ?int $port, #[\SensitiveParameter] array $own): \VorpalBunny
    {
        $own += [
            'password_file' => $this->options->text('password_file'),
            'delay_prefix' => $this->options->text('delay_prefix'),
        ];
        return new \VorpalBunny(
            $address,
            $port,
            $this->options->text('login') ?? $this->options->text('user') ?? self::ini('login') ?? 'guest',
            $this->orIni('password') ?? 'guest',
            ($this->options->text('vhost') ?? '') === '' ? '/' : (string) $this->options->text('vhost'),
            call_timeout: $this->callTimeout(),
            // @mago-expect analysis:possibly-invalid-argument
            options: array_filter($own, static fn (string|int|float|null $value): bool => $value !== null),
        );
    }

    /** ext-amqp has a timeout for each step, in which 0 is none. VorpalBunny has one for the whole call. */
    private function callTimeout(): float
    {
        $seconds = fn (string $step): float => $this->options->number("{$step}_timeout") ?? 0.0;
        return $seconds('call') ?: $seconds('confirm')
            ?: max(3.0, $seconds('connect'), $seconds('read'), $seconds('write'), $seconds('rpc'));
    }

    /** @return array<string, string|int|float|null> */
    private function brokerOptions(): array
    {
        $connectSeconds = $this->options->number('connect_timeout') ?? 0.0;
        $common = [
            'connection_name' => $this->options->text('connection_name'),
            'heartbeat' => $this->options->integer('heartbeat'),
            // Below 100, the extension would read the milliseconds as seconds.
            'connection_timeout' => $connectSeconds > 0 ? max(100, (int) ($connectSeconds * 1000)) : null,
            'auth_mechanism' => match (strtolower($this->options->text('sasl_method') ?? '0')) {
                '0', 'plain' => null,
                '1', 'external' => 'external',
                default => throw $this->options->error('sasl_method', 'must be 0 (plain) or 1 (external)'),
            },
        ];
        // One YAML file often serves a DSN with TLS in production, and one without in development.
        if (!$this->options->usesTls) {
            return $common;
        }
        if ($this->options->flag('verify') === false) {
            throw $this->options->error('verify', 'cannot be false. Give a self-signed certificate as "cacert"');
        }
        return $common + [
            'cacertfile' => $this->orIni('cacert'),
            'certfile' => $this->orIni('cert'),
            'keyfile' => $this->orIni('key'),
            'key_passphrase' => $this->options->text('key_passphrase'),
            'server_name_indication' => $this->options->text('server_name_indication'),
        ];
    }

    private function orIni(string $name): ?string
    {
        return $this->options->text($name) ?? self::ini($name);
    }

    /** Once ext-amqp is removed, only get_cfg_var() still sees its lines in php.ini. */
    private static function ini(string $name): ?string
    {
        $value = extension_loaded('amqp') ? ini_get("amqp.$name") : get_cfg_var("amqp.$name");
        return is_string($value) && $value !== '' ? $value : null;
    }
}
