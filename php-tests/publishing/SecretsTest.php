<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Publishing;

use VorpalBunny\Tests\Rig\{BrokerTestCase, Php, Proxy, Route};

final class SecretsTest extends BrokerTestCase
{
    /** @dataProvider routes */
    public function testNoPasswordOrTokenIsEverShown(Route $route): void
    {
        $proxy = new Proxy(self::port($route));
        $proxy->at(Proxy::UP, 'never answered', Proxy::HOLD);
        $url = self::url($route, $user = self::user(), $proxy);

        $script = Php::start(<<<'PHP'
            $bunny = new VorpalBunny($url, call_timeout: 1);
            $bunny->publish('', $queue, 'x');
            $attempts = [
                fn () => $bunny->publish('no-such', '', 'x'),
                fn () => (new VorpalBunny($url, vhost: 'no-such'))->publish('', $queue, 'x'),
                fn () => (new VorpalBunny(str_replace($user, 'nobody', $url)))->publish('', $queue, 'x'),
                fn () => new VorpalBunny("$url?no_such=1"),
                fn () => new VorpalBunny('localhost', 0, $user, $password),
                fn () => new VorpalBunny($url, pass: $password, options: 'wrong type'),
                fn () => new VorpalBunny(options: ['password' => $password]),
                fn () => $bunny->publish('', $queue, 'never answered'),
                fn () => print serialize($bunny),
            ];
            foreach ($attempts as $attempt) {
                try { $attempt(); } catch (Throwable $e) { echo "Caught $e", json_encode($e->getTrace()); }
            }
            var_dump($bunny, (array) $bunny, VorpalBunny::sessions());
            echo print_r($bunny, true), var_export($bunny, true), json_encode($bunny);
            debug_zval_dump($bunny);
            phpinfo(INFO_MODULES);
            $bunny->publishDeferred('no-such', '', 'fails after the script');
            echo 'Done';
            PHP, ['queue' => $this->queue(), 'password' => self::PASSWORD] + compact('url', 'user'));
        $script->wait();

        $shown = $script->output() . $script->errors();
        self::assertGreaterThanOrEqual(8, substr_count($shown, 'Caught'));
        self::assertStringEndsWith('Done', $script->output());
        preg_match_all('/"service":"(\w+)"/', implode(array_column($proxy->turns(), 1)), $tokens);
        self::assertSame($route === Route::Gateway, $tokens[1] !== []);
        foreach ([self::PASSWORD, ...$tokens[1]] as $secret) {
            self::assertStringNotContainsString($secret, $shown);
        }
    }
}
