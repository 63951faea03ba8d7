<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Tls;

use VorpalBunny\Tests\Rig\Proxy;
use VorpalBunny\Tests\Rig\Route;
use VorpalBunny\UnavailableException;

/**
 * Which servers are believed, and what the others get to see.
 *
 * @group one-stack
 */
final class TrustTest extends TlsTestCase
{
    private const UNKNOWN_ISSUER = 'issuer|authority|\bCA\b';

    protected function tearDown(): void
    {
        putenv('SSL_CERT_FILE');
        parent::tearDown();
    }

    /** @dataProvider links */
    public function testAPrivateAuthority(Link $link): void
    {
        foreach ([Listener::Good, Listener::Chained, Listener::Tls12] as $listener) {
            $this->assertCarries($link, self::address($link, $listener));
        }
        $this->assertCarries($link, self::address($link, host: '127.0.0.1'));
    }

    /** @dataProvider links */
    public function testCertificatesAsPeopleMakeThem(Link $link): void
    {
        self::assertSame(0, openssl_x509_parse('file://' . Certificates::of('version-1'))['version']);
        foreach ([Listener::Version1, Listener::CommonNameOnly, Listener::P521] as $listener) {
            $this->assertCarries($link, self::address($link, $listener));
        }
        $byAddress = self::address($link, Listener::CommonNameOnly, host: '127.0.0.1');
        $this->assertFails($link, $byAddress, UnavailableException::class, 'server_name_indication');
    }

    /** @dataProvider links */
    public function testASelfSignedCertificateIsBelievedOnlyAsCacertfile(Link $link): void
    {
        $withOurAuthority = self::address($link, Listener::SelfSigned);
        $itself = ['cacertfile' => Certificates::of('self-signed')];

        $this->assertCarries($link, self::address($link, Listener::SelfSigned, $itself));
        $this->assertFails($link, $withOurAuthority, UnavailableException::class, 'cacertfile');
    }

    public function testAnIntermediateAuthorityIsEnough(): void
    {
        $intermediate = ['cacertfile' => Certificates::of('intermediate')];

        $this->assertCarries(Link::Publisher, self::address(Link::Publisher, Listener::Chained, $intermediate));
    }

    /** @dataProvider links */
    public function testTheOptionsOfOtherClientsUrls(Link $link): void
    {
        $options = ['cacertfile' => null, 'cacert' => Certificates::of('ca'), 'verify' => 'verify_peer']
            + ['cert' => Certificates::of('alice'), 'key' => Certificates::key('alice'), 'connection_timeout' => 5000];

        $this->assertCarries($link, self::address($link, Listener::Mutual, $options));
    }

    public function testVerificationCannotBeTurnedOff(): void
    {
        foreach (['verify_none', 'false', '0'] as $off) {
            $address = self::address(Link::Publisher, Listener::SelfSigned, ['verify' => $off]);
            $this->assertFails(Link::Publisher, $address, \InvalidArgumentException::class, 'always verified');
        }
        foreach (['.', '.example'] as $anyName) {
            $address = self::address(Link::Publisher, Listener::Misnamed, ['server_name_indication' => $anyName]);
            $this->assertFails(Link::Publisher, $address, \InvalidArgumentException::class, 'server_name_indication');
        }
    }

    /** @dataProvider links */
    public function testTheSystemsRootsOnTheDefaultPort(Link $link): void
    {
        $address = "{$link->scheme()}://localhost";
        $this->assertFails($link, $address, UnavailableException::class, self::UNKNOWN_ISSUER);

        putenv('SSL_CERT_FILE=' . Certificates::of('ca'));
        $this->assertCarries($link, $address);
    }

    /** @dataProvider links */
    public function testAWrongAuthorityIsNamedAndTheSystemsRootsDoNotHelp(Link $link): void
    {
        putenv('SSL_CERT_FILE=' . Certificates::of('ca'));
        $address = self::address($link, options: ['cacertfile' => Certificates::of('other-ca')]);

        $this->assertFails($link, $address, UnavailableException::class, self::UNKNOWN_ISSUER);
    }

    /** @dataProvider links */
    public function testAnExpiredCertificateIsNamed(Link $link): void
    {
        $this->assertFails($link, self::address($link, Listener::Expired), UnavailableException::class, 'expired');
    }

    /** @dataProvider links */
    public function testTheNameIsCheckedAgainstTheHostOrTheOneGiven(Link $link): void
    {
        $name = ['server_name_indication' => 'rabbit.example'];

        $this->assertFails($link, self::address($link, Listener::Misnamed), UnavailableException::class, '\bname\b');
        $this->assertCarries($link, self::address($link, Listener::Misnamed, $name));
        $this->assertFails($link, self::address($link, options: $name), UnavailableException::class, 'rabbit\.example');
    }

    public function testPort5671MeansTlsAndOptionsMayBeAnArray(): void
    {
        foreach ([Link::Publisher, Link::Subscriber] as $link) {
            $options = ['cacertfile' => Certificates::of('ca')];
            $this->assertCarries($link, 'localhost', ['port' => 5671, 'options' => $options]);
        }
    }

    /** @dataProvider links */
    public function testNothingCrossesInTheClear(Link $link): void
    {
        $proxy = new Proxy(Listener::Good->port($link->scheme()));
        $login = ['user' => self::user(), 'pass' => self::PASSWORD];
        $this->assertCarries($link, self::address($link, $proxy->port), $login);

        self::assertOnlyTls($proxy);
    }

    /** @dataProvider links */
    public function testAPlainServerGetsNoSecondTryInTheClear(Link $link): void
    {
        $proxy = new Proxy(self::port($link === Link::Https ? Route::Gateway : Route::Amqp));
        $this->assertFails($link, self::address($link, $proxy->port), UnavailableException::class, 'TLS');

        self::assertOnlyTls($proxy);
    }

    public function testTlsOptionsOnAPlainAddressAreAnError(): void
    {
        $options = ['cacertfile' => Certificates::of('ca')];
        foreach ([self::url(Route::Amqp), self::url(Route::Gateway), 'localhost'] as $host) {
            $publish = fn () => (new \VorpalBunny($host, options: $options))->publish('', $this->queue(), self::BODY);
            self::assertThrows(\InvalidArgumentException::class, $publish, 'cacertfile');
        }
    }

    public function testASessionIsNotSharedWithACallerWhoTrustsAnotherAuthority(): void
    {
        foreach ([Link::Publisher, Link::Https] as $link) {
            [$queue, $login] = [$this->queue(), ['user' => self::user(), 'pass' => self::PASSWORD]];
            (new \VorpalBunny(self::address($link), ...$login))->publish('', $queue, 'trusted');
            $options = ['cacertfile' => Certificates::of('other-ca')];
            $doubter = new \VorpalBunny(self::address($link, options: $options), ...$login);

            self::assertThrows(UnavailableException::class, fn () => $doubter->publish('', $queue, 'doubted'));
            self::assertQueueHolds(['trusted'], $queue);
        }
    }

    private static function assertOnlyTls(Proxy $proxy): void
    {
        $turns = $proxy->turns();
        $sent = array_column(array_filter($turns, fn (array $turn) => $turn[0] === Proxy::UP), 1);

        self::assertStringStartsWith("\x16\x03", $sent[0]);
        self::assertDoesNotMatchRegularExpression('/AMQP|POST|guest|' . self::PASSWORD . '/', implode($sent));
        self::assertStringNotContainsString(self::BODY, implode(array_column($turns, 1)));
    }
}
