<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Gateway;

use VorpalBunny;
use VorpalBunny\Tests\Rig\{Gateway, Wait};

/** OAuth tokens as passwords. The broker here knows each as a plain password, and so never ends one itself. */
final class TokenTest extends GatewayTestCase
{
    /**
     * Before 4.1, RabbitMQ takes a login of 4,096 bytes at most.
     *
     * @group rabbitmq-4
     */
    public function testATokenOf7000BytesLogsIn(): void
    {
        self::broker()->admin()->addUser($user = self::name('user'), $token = self::token(3600, 7000));

        (new VorpalBunny(self::gateway()->url($user, $token)))->publish('', $queue = $this->queue(), 'x');

        self::assertQueueHolds(['x'], $queue);
    }

    public function testAnExpiredTokenGivesUpItsConnectionAndItsSessions(): void
    {
        [$gateway, $user] = [new Gateway(flags: ['--max-broker-connections', '1']), self::user()];
        self::broker()->admin()->changePassword($user, $token = self::token(4));
        $client = self::session($gateway, $user, $token);

        Wait::until(fn () => self::broker()->admin()->connections($user) === [], 'the connection to close');

        self::assertError(404, $client->publish('any'), 'Service not found');
        self::assertConfirmed(self::session($gateway)->publish($this->queue()));
    }

    public function testALoginThatTheBrokerHasEndedAndNowRefusesGivesUpItsPlace(): void
    {
        [$gateway, $user] = [new Gateway(flags: ['--max-broker-connections', '1']), self::user()];
        $client = self::session($gateway, $user, self::PASSWORD);

        self::broker()->admin()->changePassword($user, 'another');
        self::broker()->admin()->closeConnections($user);

        Wait::until(fn () => self::metrics($client)['sessions'] === 0, 'the session to end', 5);
        self::assertConfirmed(self::session($gateway, $user, 'another')->publish($this->queue()));
    }

    private static function token(int $seconds, int $length = 0): string
    {
        $encode = fn (array $part) => rtrim(strtr(base64_encode(json_encode($part)), '+/', '-_'), '=');
        return str_pad($encode(['alg' => 'RS256']) . '.' . $encode(['exp' => time() + $seconds]) . '.s', $length, 's');
    }
}
