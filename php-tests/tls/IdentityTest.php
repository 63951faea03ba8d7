<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Tls;

use VorpalBunny\AuthenticationException;
use VorpalBunny\RefusedException;
use VorpalBunny\Tests\Rig\Gateway;
use VorpalBunny\Tests\Rig\Process;
use VorpalBunny\UnavailableException;

/** Client certificates, and the files that they come in. */
final class IdentityTest extends TlsTestCase
{
    private const EXTERNAL = ['auth_mechanism' => 'external'];

    /** @dataProvider links */
    public function testAServerMayDemandACertificate(Link $link): void
    {
        $this->assertCarries($link, self::address($link, Listener::Mutual, Certificates::identity('alice')));
        foreach ([[], Certificates::identity('stranger')] as $identity) {
            $address = self::address($link, Listener::Mutual, $identity);
            $this->assertFails($link, $address, UnavailableException::class, 'certificate|UnknownCA|TLS');
        }
    }

    public function testExternalLogsInAsEachCertificatesOwner(): void
    {
        $queue = $this->queue();
        foreach (['alice' => 'bob', 'bob' => 'alice'] as $name => $other) {
            self::broker()->admin()->addUser($name, 'never sent');
            $address = self::address(Link::Publisher, Listener::Mutual, Certificates::identity($name) + self::EXTERNAL);
            $vb = new \VorpalBunny($address);

            // The broker checks a user_id against the login.
            $vb->publish('', $queue, $name, ['user_id' => $name]);
            self::assertThrows(RefusedException::class, fn () => $vb->publish('', $queue, '', ['user_id' => $other]));
            $this->assertCarries(Link::Subscriber, $address);
        }
        self::assertQueueHolds(['alice', 'bob'], $queue);
    }

    public function testExternalWithACertificateOfNoUserIsRefused(): void
    {
        foreach ([Link::Publisher, Link::Subscriber] as $link) {
            $address = self::address($link, Listener::Mutual, Certificates::identity('rsa') + self::EXTERNAL);
            $this->assertFails($link, $address, AuthenticationException::class, 'EXTERNAL');
        }
    }

    /** Either would let any password in. */
    public function testTheGatewayWillUseNeitherExternalNorAPasswordFile(): void
    {
        $address = self::address(Link::Gateway, Listener::Mutual, Certificates::identity('alice') + self::EXTERNAL);

        self::assertGatewayWillNotStart($address, 'auth_mechanism');
        self::assertGatewayWillNotStart('amqp://localhost?password_file=' . Certificates::file('guest'), 'password');
    }

    public static function ordinaryFiles(): array
    {
        $text = fn (string $name) => file_get_contents(Certificates::of($name));
        $key = fn (string $name) => file_get_contents(Certificates::key($name));
        $traditional = fn (string $name) => Process::run(['openssl', 'pkey', '-traditional'], input: $key($name));
        $crlf = fn (string $pem) => str_replace("\n", "\r\n", $pem);
        return [
            'a chain' => [fn () => [$text('ca'), $text('bob'), $key('bob')]],
            'PKCS#8 RSA' => [fn () => [$text('ca'), $text('rsa'), $key('rsa')]],
            'PKCS#1' => [fn () => [$text('ca'), $text('rsa'), $traditional('rsa')]],
            'SEC 1' => [fn () => [$text('ca'), $text('alice'), $traditional('alice')]],
            'P-521' => [fn () => [$text('ca'), $text('p521'), $key('p521')]],
            'version 1' => [fn () => [$text('ca'), $text('version-1'), $key('version-1')]],
            'CRLF' => [fn () => array_map($crlf, [$text('ca'), $text('bob'), $key('bob')])],
            'no final newline' => [fn () => array_map(trim(...), [$text('ca'), $text('alice'), $key('alice')])],
            'a byte order mark' => [fn () => preg_replace('/^/', "\u{FEFF}", [$text('ca'), $text('bob'), $key('bob')])],
            'indented' => [fn () => preg_replace('/^/m', '  ', [$text('ca'), $text('bob'), $key('bob')])],
            'joined with no newline' => [fn () => [
                trim($text('other-ca')) . $text('ca'),
                ...array_fill(0, 2, trim($text('alice')) . $key('alice')),
            ]],
            'a bundle with comments, and a key beside its certificate' => [fn () => [
                "# Other\n{$text('other-ca')}\nsubject=CN = ca\n{$text('ca')}",
                ...array_fill(0, 2, $key('alice') . $text('alice')),
            ]],
        ];
    }

    /** @dataProvider ordinaryFiles */
    public function testOrdinaryPemFilesLoad(callable $contents): void
    {
        $files = array_map(Certificates::file(...), $contents());
        $options = array_combine(['cacertfile', 'certfile', 'keyfile'], $files);
        foreach (Link::cases() as $link) {
            $this->assertCarries($link, self::address($link, Listener::Mutual, $options));
        }
    }

    /** @dataProvider links */
    public function testAnEncryptedKey(Link $link): void
    {
        foreach ([self::encrypted(), self::encrypted('-traditional')] as $identity) {
            $options = ['key_passphrase' => 'word'] + $identity;
            $this->assertCarries($link, self::address($link, Listener::Mutual, $options));
        }
    }

    public static function unusableFiles(): array
    {
        $alice = fn (array $changed) => $changed + Certificates::identity('alice');
        return [
            'missing' => ['cacertfile', fn () => ['cacertfile' => Certificates::of('ca') . '.missing']],
            'not PEM' => ['cacertfile', fn () => ['cacertfile' => Certificates::file('no certificate')]],
            'a key for a certificate' => ['certfile', fn () => $alice(['certfile' => Certificates::key('alice')])],
            'a certificate for a key' => ['keyfile', fn () => $alice(['keyfile' => Certificates::of('alice')])],
            'the key of another' => ['keyfile', fn () => $alice(['keyfile' => Certificates::key('bob')])],
            'an encrypted key' => ['key_passphrase', fn () => self::encrypted()],
            'a key of another type' => ['keyfile', fn () => $alice(['keyfile' => Certificates::key('rsa')])],
            'a wrong passphrase' => ['key_passphrase', fn () => ['key_passphrase' => 'no'] + self::encrypted()],
            'a key alone' => ['certfile', fn () => $alice(['certfile' => null])],
        ];
    }

    /** @dataProvider unusableFiles */
    public function testAnUnusableFileIsNamed(string $option, callable $options): void
    {
        foreach ([Link::Publisher, Link::Subscriber, Link::Https] as $link) {
            $address = self::address($link, options: $options());
            $this->assertFails($link, $address, \InvalidArgumentException::class, $option);
        }
        self::assertGatewayWillNotStart(self::address(Link::Gateway, options: $options()), $option);
    }

    public function testNoErrorQuotesAPrivateKey(): void
    {
        $key = file_get_contents(Certificates::key('alice'));
        $mangled = array_map(fn (string $break) => Certificates::file(str_replace("\n", $break, $key)), [' ', '\n']);
        foreach (['certfile', 'keyfile'] as $option) {
            foreach ([$key, base64_encode($key), ...$mangled] as $value) {
                $options = [$option => $value] + Certificates::identity('alice');
                $publish = fn () => (new \VorpalBunny('amqps://localhost', options: $options))->publish('', 'any', 'x');

                $message = self::assertThrows(\InvalidArgumentException::class, $publish, $option)->getMessage();

                $withoutPaths = str_replace($mangled, '', $message);
                self::assertDoesNotMatchRegularExpression('/[[:alnum:]]{20}|\d+, \d+/', $withoutPaths);
            }
        }
    }

    private static function encrypted(string ...$flags): array
    {
        $command = ['openssl', 'pkey', '-in', Certificates::key('alice'), '-aes128', '-passout', 'pass:word'];
        $key = Process::run([...$command, ...$flags]);
        return ['keyfile' => Certificates::file($key)] + Certificates::identity('alice');
    }

    private static function assertGatewayWillNotStart(string $broker, string $cause): void
    {
        $gateway = new Process([Gateway::binary(), '--broker', $broker]);

        self::assertNotSame(0, $gateway->wait(5));
        self::assertStringContainsStringIgnoringCase($cause, $gateway->errors());
    }
}
