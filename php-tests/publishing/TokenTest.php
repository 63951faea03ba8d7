<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Publishing;

use VorpalBunny;
use VorpalBunny\AuthenticationException;
use VorpalBunny\Tests\Rig\{BrokerTestCase, Gateway, Route, Sandbox, Wait};

/** OAuth tokens, against RabbitMQ's own OAuth plugin, and `password_file`. */
final class TokenTest extends BrokerTestCase
{
    private const SIGNING_KEY = 'the frumious bandersnatch signs these';

    public static function setUpBeforeClass(): void
    {
        file_put_contents($plugins = self::broker()->directory . '/plugins', "[rabbitmq_auth_backend_oauth2].\n");
        $key = '#{<<"kty">> => <<"oct">>, <<"k">> => <<"' . self::base64(self::SIGNING_KEY) . '">>}';
        self::broker()->evaluate("{ok, _, _} = rabbit_plugins:ensure(\"$plugins\"),
            Plugin = rabbitmq_auth_backend_oauth2,
            application:set_env(Plugin, resource_server_id, <<\"rabbitmq\">>),
            application:set_env(Plugin, key_config, [{signing_keys, #{<<\"test\">> => {map, $key}}}]),
            application:set_env(rabbit, auth_backends, [rabbit_auth_backend_internal, rabbit_auth_backend_oauth2])");
    }

    public static function tearDownAfterClass(): void
    {
        self::broker()->evaluate('application:set_env(rabbit, auth_backends, [rabbit_auth_backend_internal])');
    }

    /** @dataProvider routes */
    public function testALongTokenLogsInOrTheBrokersLimitIsNamed(Route $route): void
    {
        $queue = $this->queue();
        $publish = fn (int $bytes) => (new VorpalBunny(
            $route->url(self::port($route), '', self::token(self::name('app'), bytes: $bytes)),
            call_timeout: 10,
        ))->publish('', $queue, 'x');
        $takes8192 = version_compare(trim(self::broker()->evaluate('rabbit_misc:version()'), '"'), '4.1', '>=');

        $publish($takes8192 ? 7000 : 3500);

        self::assertQueueHolds(['x'], $queue);
        self::assertThrows(VorpalBunny\UnavailableException::class, fn () => $publish(9000), 'initial_frame_max');
    }

    /** @dataProvider routes */
    public function testAPublisherOutlivesItsFirstToken(Route $route): void
    {
        $gateway = new Gateway(flags: ['--broker-linger', '0']);
        [$user, $queue] = [self::name('app'), $this->queue()];
        $file = self::file(self::token($user, $expiry = time() + 4) . "\r\n");
        $url = $route->url($route === Route::Amqp ? self::port($route) : $gateway->port, $user, 'not used');
        $publish = fn (string $body) => (new VorpalBunny("$url?password_file=$file"))->publish('', $queue, $body);

        $publish('first');
        file_put_contents($file, self::token($user));
        usleep(300_000);
        $publish('renewed');
        time_sleep_until($expiry + 1.5);
        $publish('later');

        self::assertQueueHolds(['first', 'renewed', 'later'], $queue);
        Wait::until(fn () => count(self::broker()->admin()->connections($user)) === 1, 'one connection');
        $opened = array_column(VorpalBunny::sessions(), 'opened');
        self::assertSame($route === Route::Amqp ? 1 : 2, end($opened));
    }

    public function testAConsumerOutlivesItsFirstTokenWhileItWorksOnAMessage(): void
    {
        [$user, $queue] = [self::name('app'), $this->queue()];
        self::observer()->publish($queue, ['slow', 'next']);
        $file = self::file(self::token($user, $expiry = time() + 4));
        $jobs = (new VorpalBunny("amqp://$user@127.0.0.1?password_file=$file"))->subscribe($queue);
        $slow = $jobs->next(15);

        file_put_contents($file, self::token($user));
        time_sleep_until($expiry + 1.5);

        self::assertTrue($slow->isLive());
        $slow->ack();
        self::assertSame('next', $jobs->next(15)->body);
    }

    /** @dataProvider routes */
    public function testAReplacedTokenKeepsNoConnection(Route $route): void
    {
        $gateway = new Gateway(flags: ['--broker-linger', '0']);
        [$user, $other, $queue] = [self::name('app'), self::name('app'), $this->queue()];
        $port = $route === Route::Amqp ? self::port($route) : $gateway->port;
        $publish = fn (string $token) => (new VorpalBunny($route->url($port, '', $token)))->publish('', $queue, 'x');
        $count = fn (string $user) => count(self::broker()->admin()->connections($user));

        $tokens = array_map(self::token(...), [$other, ...array_fill(0, 70, $user)]);
        array_map($publish, [...array_slice($tokens, 1), $tokens[0]]);
        Wait::until(fn () => [$count($user), $count($other)] === [1, 1], 'one connection each');

        // Two tokens that are both in use do not keep closing each other.
        array_map($publish, [$tokens[69], $tokens[70], $tokens[69], $tokens[70]]);
        self::assertSame([2, 1, 1], array_slice(array_column(VorpalBunny::sessions(), 'opened'), -3));

        ($bunny = new VorpalBunny($route->url($port, '', $tokens[69])))->publishDeferred('', $queue, 'later');
        self::observer()->waitForCount($queue, 71 + 4 + 1);
        self::assertSame(1, $bunny->flush());
    }

    public function testAnExpiredTokenKeepsNoConnection(): void
    {
        [$user, $queue] = [self::name('app'), $this->queue()];
        $token = self::token($user, $expiry = time() + 3);
        (new VorpalBunny('127.0.0.1', 5672, $user, $token))->publish('', $queue, 'x');

        time_sleep_until($expiry + 0.1);
        (new VorpalBunny(self::url()))->publish('', $queue, 'x');

        self::assertStringNotContainsString($user, json_encode(VorpalBunny::sessions()));
        Wait::until(fn () => self::broker()->admin()->connections($user) === [], 'no connection');
    }

    /** @dataProvider routes */
    public function testARefusedRenewalSendsNothingAndAGoodOneRecovers(Route $route): void
    {
        [$user, $queue] = [self::name('app'), $this->queue()];
        $options = ['password_file' => $file = self::file(self::token($user))];
        $bunny = new VorpalBunny(self::url($route, $user), options: $options, call_timeout: 10);
        $publishWith = function (string $secret, string $body) use ($bunny, $file, $queue): void {
            file_put_contents($file, $secret);
            usleep(300_000);
            $bunny->publish('', $queue, $body);
        };

        $bunny->publish('', $queue, 'first');
        $publishWith('', 'while the file is rewritten');
        self::assertThrows(AuthenticationException::class, fn () => $publishWith(self::token($user) . 'x', 'refused'));
        $publishWith(self::token($user), 'recovered');

        self::assertQueueHolds(['first', 'while the file is rewritten', 'recovered'], $queue);
    }

    /** @dataProvider routes */
    public function testAnOrdinaryPasswordMayChangeInItsFile(Route $route): void
    {
        [$user, $queue, $file] = [self::user(), $this->queue(), self::file("\u{FEFF}" . self::PASSWORD . "\n")];
        $bunny = new VorpalBunny('127.0.0.1', self::port($route), $user, options: ['password_file' => $file]);
        $bunny->publish('', $queue, 'old');

        self::broker()->admin()->changePassword($user, 'new');
        file_put_contents($file, "new\n");
        usleep(300_000);
        $bunny->publish('', $queue, 'live');
        self::broker()->admin()->closeConnections($user);
        $bunny->publish('', $queue, 'reconnected');

        self::assertQueueHolds(['old', 'live', 'reconnected'], $queue);
    }

    /** @dataProvider routes */
    public function testAnUnusableFileIsNamed(Route $route): void
    {
        foreach (['hunter2', self::file("\n"), '/dev/zero'] as $file) {
            $bunny = new VorpalBunny(self::url($route), options: ['password_file' => $file]);

            $error = self::assertThrows(\InvalidArgumentException::class, fn () => $bunny->publish('', 'q', ''));

            self::assertMatchesRegularExpression('/^(?!.*hunter2).*password_file/', $error->getMessage());
        }
    }

    private static function token(string $user, ?int $expiry = null, int $bytes = 0): string
    {
        $claims = [
            'sub' => $user,
            'aud' => 'rabbitmq',
            'exp' => $expiry ?? time() + 3600,
            'jti' => self::name('token'),
            'scope' => ['rabbitmq.configure:*/*', 'rabbitmq.write:*/*', 'rabbitmq.read:*/*'],
            'groups' => str_repeat('g', max(0, intdiv($bytes * 3, 4) - 250)),
        ];
        $signed = self::base64('{"alg":"HS256","kid":"test"}') . '.' . self::base64(json_encode($claims));
        return "$signed." . self::base64(hash_hmac('sha256', $signed, self::SIGNING_KEY, true));
    }

    private static function base64(string $bytes): string
    {
        return rtrim(strtr(base64_encode($bytes), '+/', '-_'), '=');
    }

    private static function file(string $contents): string
    {
        file_put_contents($path = Sandbox::newDirectory('secret') . '/password', $contents);
        return $path;
    }
}
