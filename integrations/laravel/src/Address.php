<?php

declare(strict_types=1);

namespace VorpalBunny\Laravel;

/** Where a connection's broker and gateway are, and how to log in. */
final class Address
{
    private const TLS_NAMES = [
        'cafile' => 'cacertfile',
        'local_cert' => 'certfile',
        'local_key' => 'keyfile',
        'passphrase' => 'key_passphrase',
        'peer_name' => 'server_name_indication',
    ];

    private readonly \VorpalBunny $broker;
    private readonly ?\VorpalBunny $gateway;

    /** @param Options $options The array `options` of $config. */
    public function __construct(Options $config, Options $options)
    {
        $isSecure = self::isSecure($config);
        [$hosts, $login] = self::hosts($config);
        $timeouts = array_map($options->number(...), ['read_timeout', 'write_timeout', 'channel_rpc_timeout']);
        $shared = $options->array('vorpal') + ['call_timeout' => max($timeouts) ?: false];
        $direct = [
            'heartbeat' => (int) $options->number('heartbeat') ?: false,
            // The extension takes a number below 100 for seconds.
            'connection_timeout' => self::milliseconds($options->number('connection_timeout')),
        ];
        $tls = $options->section('ssl_options');
        $direct += $isSecure ? self::tls($tls) : [];

        $gateway = trim($config->text('gateway'));
        if ($gateway !== '' && preg_match('~^https?://~i', $gateway) !== 1) {
            throw $config->error('gateway', 'must be a URL, such as http://127.0.0.1:15670');
        }
        $this->gateway = $gateway === '' ? null : self::open($gateway, $login, $shared);
        unset($shared['spool']);
        $this->broker = self::open(($isSecure ? 'amqps://' : 'amqp://') . $hosts, $login, $shared + $direct);
    }

    public function forPublishing(): \VorpalBunny
    {
        return $this->gateway ?? $this->broker;
    }

    public function forReceiving(): \VorpalBunny
    {
        return $this->broker;
    }

    /**
     * @param array{string, string, string} $login
     * @param array<array-key, mixed> $options
     */
    private static function open(
        #[\SensitiveParameter] string $url,
        #[\SensitiveParameter] array $login,
        #[\SensitiveParameter] array $options,
    ): \VorpalBunny {
        // @mago-expect analysis:possibly-invalid-argument The constructor checks the options, and names a bad one.
        return new \VorpalBunny($url, null, $login[0], $login[1], $login[2], options: $options);
    }

    private static function isSecure(Options $config): bool
    {
        $class = ltrim($config->word('connection', 'default'), '\\');
        if ($class !== 'default' && !str_starts_with($class, 'phpamqplib\\connection\\')) {
            throw $config->error('connection', 'names a class of your own, and this driver does not use php-amqplib');
        }
        $protocol = $config->word('network_protocol', 'tcp');
        if (!in_array($protocol, ['tcp', 'ssl', 'tls'], true)) {
            throw $config->error('network_protocol', 'must be tcp, ssl or tls');
        }
        return $config->flag('secure') || $protocol !== 'tcp' || str_ends_with($class, 'sslconnection');
    }

    /** @return array{string, array{string, string, string}} The hosts as in a URL; the user, password and vhost. */
    private static function hosts(Options $config): array
    {
        [$hosts, $shared] = [[], null];
        foreach ($config->sections('hosts') ?: [new Options([])] as $entry) {
            $host = trim($entry->text('host', '127.0.0.1'));
            $port = (int) $entry->number('port');
            $host = filter_var($host, FILTER_VALIDATE_IP, FILTER_FLAG_IPV6) === false ? $host : "[$host]";
            $hosts[] = $port === 0 ? $host : "$host:$port";
            $login = [$entry->text('user', 'guest'), $entry->text('password', 'guest'), $entry->text('vhost', '/')];
            $entry->refuseUnread();
            if ($login !== ($shared ??= $login)) {
                throw $config->error('hosts', 'must have the same user, password and vhost for every host');
            }
        }
        return [implode(',', $hosts), $shared];
    }

    /** @return array<string, string> */
    private static function tls(Options $tls): array
    {
        foreach (['verify_peer', 'verify_peer_name'] as $key) {
            if (!$tls->flag($key, true)) {
                throw $tls->error($key, "cannot be false: give the broker's certificate or its CA as 'cafile'");
            }
        }
        $options = array_combine(self::TLS_NAMES, array_map($tls->text(...), array_keys(self::TLS_NAMES)));
        $tls->refuseUnread();
        return $options;
    }

    private static function milliseconds(float $seconds): int|false
    {
        return $seconds > 0 ? max(100, (int) ($seconds * 1000)) : false;
    }
}
