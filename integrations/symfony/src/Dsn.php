<?php

declare(strict_types=1);

namespace VorpalBunny\Symfony;

/** @internal Reads a DSN by the rules of Symfony's amqp transport. parse_url() cannot, as there may be several hosts. */
final class Dsn
{
    private const PATTERN = '~^vorpal(?<tls>s?)://(?:(?<user>[^:/?#]*)(?::(?<password>[^/?#]*))?@)?'
        . '(?<hosts>[^@/?#]*)(?<path>/[^?#]*)?(?:\?(?<query>[^#]*))?$~iD';

    /** The query beats $options, which beat the host, port and path. The DSN's user and password beat both. */
    public static function options(#[\SensitiveParameter] string $dsn, #[\SensitiveParameter] array $options): Options
    {
        $part = [];
        if (preg_match(self::PATTERN, trim($dsn), $part, PREG_UNMATCHED_AS_NULL) !== 1) {
            throw new \InvalidArgumentException('the DSN is invalid. In a user or password, escape /, ?, # and %');
        }
        [$vhost, $name] = explode('/', trim($part['path'] ?? '', '/')) + ['', 'messages'];
        $address = ['host' => $part['hosts'] ?? '', 'vhost' => urldecode($vhost), 'exchange' => ['name' => $name]];
        $single = [];
        if (preg_match('~^([^,:]+|\[[^,]+]):(\d+)$~', $address['host'], $single) === 1) {
            $address = ['host' => $single[1], 'port' => $single[2]] + $address;
        }
        $query = [];
        parse_str($part['query'] ?? '', $query);
        $login = ['login' => $part['user'] ?? null, 'password' => $part['password'] ?? null];
        $login = array_map(rawurldecode(...), array_filter($login, is_string(...)));

        $merged = array_replace_recursive($address, $options, $query, $login);
        $merged['queues'] ??= [$name => []];
        return new Options($merged, usesTls: ($part['tls'] ?? '') !== '');
    }
}
