<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Tls;

use VorpalBunny\Tests\Rig\Process;
use VorpalBunny\Tests\Rig\Sandbox;

/** Two private authorities and what they issue, made with openssl when first asked for. */
final class Certificates
{
    private const HERE = 'subjectAltName=DNS:localhost,IP:127.0.0.1';
    private const AUTHORITY = 'basicConstraints=critical,CA:true';
    private const CLIENT = 'extendedKeyUsage=clientAuth';

    /** Each name's issuer and extension. The name is also the common name. */
    private const ISSUED = [
        'ca' => ['ca', self::AUTHORITY],
        'other-ca' => ['other-ca', self::AUTHORITY],
        'intermediate' => ['ca', self::AUTHORITY],
        'good' => ['ca', self::HERE],
        'chained' => ['intermediate', self::HERE],
        'expired' => ['ca', self::HERE],
        'misnamed' => ['ca', 'subjectAltName=DNS:rabbit.example'],
        'localhost' => ['ca', 'extendedKeyUsage=serverAuth'],
        'p521' => ['ca', self::HERE],
        'alice' => ['ca', self::CLIENT],
        'bob' => ['intermediate', self::CLIENT],
        'rsa' => ['ca', self::CLIENT],
        'stranger' => ['other-ca', self::CLIENT],
    ];

    /** The path of a certificate, followed in the file by its intermediate. */
    public static function of(string $name): string
    {
        $path = self::path("$name.pem");
        is_file($path) || match ($name) {
            'self-signed' => Process::run(['openssl', 'req', '-x509', '-newkey', 'rsa:2048', '-nodes',
                '-subj', '/CN=localhost', '-keyout', self::path("$name.key"), '-out', $path]),
            'version-1' => self::issueWithoutExtensions($name),
            default => self::issue($name, ...self::ISSUED[$name]),
        };
        return $path;
    }

    /** The path of its key, as PKCS#8. */
    public static function key(string $name): string
    {
        return substr(self::of($name), 0, -strlen('pem')) . 'key';
    }

    /** The options that present it. */
    public static function identity(string $name): array
    {
        return ['certfile' => self::of($name), 'keyfile' => self::key($name)];
    }

    /** The path of a new file with these contents. */
    public static function file(string ...$contents): string
    {
        file_put_contents($path = self::path(md5(implode($contents)) . '.pem'), $contents);
        return $path;
    }

    private static function issue(string $name, string $issuer, string $extension): void
    {
        $signer = $issuer === $name
            ? ['-selfsign', '-keyfile', self::path("$name.key")]
            : ['-cert', self::of($issuer), '-keyfile', self::key($issuer)];
        $curve = $name === 'p521' ? 'P-521' : 'P-256';
        $algorithm = $name === 'rsa' ? ['rsa:2048'] : ['ec', '-pkeyopt', "ec_paramgen_curve:$curve"];
        $dates = $name === 'expired' ? ['-startdate', '20110101000000Z', '-enddate', '20120101000000Z'] : ['-days=2'];
        $config = ['-config', self::configuration()];

        $request = Process::run(['openssl', 'req', ...$config, '-newkey', ...$algorithm, '-nodes',
            '-keyout', self::path("$name.key"), '-subj', "/CN=$name", '-addext', $extension]);
        $certificate = Process::run(
            ['openssl', 'ca', ...$config, '-batch', '-notext', '-in', self::file($request), ...$signer, ...$dates],
        );
        $chain = $issuer === 'intermediate' ? file_get_contents(self::of($issuer)) : '';
        file_put_contents(self::path("$name.pem"), $certificate . $chain);
    }

    /** As RabbitMQ's older guides do it. Since 3.2, OpenSSL makes version 1 only when told to. */
    private static function issueWithoutExtensions(string $name): void
    {
        $canBeTold = str_contains(Process::run(['sh', '-c', 'openssl req -help 2>&1']), '-x509v1');
        Process::run(['openssl', 'req', '-config', self::configuration(), $canBeTold ? '-x509v1' : '-x509',
            '-newkey', 'rsa:2048', '-nodes', '-subj', '/CN=localhost', '-CA', self::of('ca'), '-CAkey', self::key('ca'),
            '-keyout', self::path("$name.key"), '-out', self::path("$name.pem")]);
    }

    /** Only `openssl ca` can set dates in the past, and it needs this. */
    private static function configuration(): string
    {
        $directory = Sandbox::directory('certificates');
        touch("$directory/index");
        return self::file(<<<CONF
            [req]
            distinguished_name = names
            [ca]
            default_ca = authority
            [authority]
            database = $directory/index
            new_certs_dir = $directory
            rand_serial = yes
            default_md = sha256
            copy_extensions = copy
            policy = names
            [names]
            commonName = supplied
            CONF);
    }

    private static function path(string $file): string
    {
        return Sandbox::directory('certificates') . "/$file";
    }
}
