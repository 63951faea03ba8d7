<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Deferred;

use VorpalBunny\Tests\Rig\{Apache, BrokerTestCase, Fpm, Php, Proxy, Route, Sandbox, Wait};

/** What a request leaves unflushed is settled at its end. */
final class EndOfRequestTest extends BrokerTestCase
{
    /** Defers two messages through an object that is gone at once. */
    private const DEFER = '$defer = function () use ($url, $queue) {
        (new VorpalBunny($url))->publishDeferred("", $queue, "one");
        (new VorpalBunny($url))->publishDeferred("", $queue, "two");
    };';

    private const DEFER_A_FAILURE =
        '(new VorpalBunny($url))->publishDeferred("no-such", "the.key", "private", ["message_id" => "the-id"]);';

    /** The code, and the exit status that it has on the command line. */
    private const ENDINGS = [
        'the last line' => ['$defer();', 0],
        'exit()' => ['$defer(); exit(7);', 7],
        'an uncaught exception' => ['$defer(); throw new Exception();', 255],
        'a fatal error' => ['$defer(); ini_set("memory_limit", "8M"); for ($a = [];;) $a[] = [$a[0] ?? 1, 2];', 255],
        'a time limit' => ['$defer(); set_time_limit(1); for (;;);', 255],
        'a shutdown function' => ['register_shutdown_function($defer); throw new Exception();', 255],
        'a destructor' => ['$last = new class ($defer) {
            function __construct(private $defer) {}
            function __destruct() { ($this->defer)(); }
        };', 0],
        'an output handler' => ['ob_start(function () use ($defer) { $defer(); return ""; });', 0],
    ];

    public static function endings(): iterable
    {
        return self::onEachRoute(self::ENDINGS);
    }

    /** @dataProvider endings */
    public function testMessagesOfAScriptArrive(Route $route, string $code, int $status): void
    {
        $script = Php::start(self::DEFER . $code, ['url' => self::url($route), 'queue' => $queue = $this->queue()]);

        self::assertSame($status, $script->wait(), $script->errors());
        self::assertQueueHolds(['one', 'two'], $queue);
    }

    public static function servers(): iterable
    {
        return self::onEachRoute(['FPM' => [Fpm::class], 'Apache' => [Apache::class]]);
    }

    /** @dataProvider servers */
    public function testMessagesOfARequestArrive(Route $route, string $class): void
    {
        [$server, $queue] = [new $class(), $this->queue()];
        $variables = Php::define(['url' => self::url($route), 'queue' => $queue]);

        foreach (self::ENDINGS as [$code]) {
            $server->get($server->page($variables . self::DEFER . $code));

            self::observer()->waitForCount($queue, 2);
            self::assertQueueHolds(['one', 'two'], $queue);
        }
    }

    /** @dataProvider routes */
    public function testTheResponseDoesNotWaitForTheConfirm(Route $route): void
    {
        [$fpm, $proxy, $queue] = [new Fpm(), new Proxy(self::port($route)), $this->queue()];
        $variables = Php::define(['url' => self::url($route, via: $proxy) . '?call_timeout=20', 'queue' => $queue]);
        $page = $fpm->page($variables . self::DEFER . '$defer(); echo "the whole page";');
        $proxy->at(Proxy::DOWN, $route === Route::Amqp ? $route->confirm() : '"result"', Proxy::HOLD);

        foreach (['a new session', 'a warm one'] as $held => $session) {
            self::assertSame('the whole page', self::assertTakes(0, 5, fn () => $fpm->get($page)), $session);

            Wait::until(fn () => $proxy->triggered() > $held, 'an answer to hold back');
            $proxy->release();
            $fpm->get($fpm->page('// The one worker takes this when it has settled the messages.'));
            self::assertQueueHolds(['one', 'two'], $queue);
            $proxy->at(Proxy::DOWN, $route->confirm(), Proxy::HOLD);
        }
        self::assertSame('', $fpm->errors());
    }

    /** @dataProvider routes */
    public function testAFailureIsLoggedAndFailsTheScript(Route $route): void
    {
        $script = Php::start(
            self::DEFER . self::DEFER_A_FAILURE . '$defer();',
            ['url' => self::url($route), 'queue' => $queue = $this->queue()],
        );

        self::assertContains($script->wait(), [1, 255]);
        self::assertLogsTheFailure($script->errors());
        self::assertQueueHolds(['one', 'two'], $queue);
    }

    /** @dataProvider routes */
    public function testNoBrokerIsLoggedAndFailsTheScript(Route $route): void
    {
        $script = Php::start(
            self::DEFER . '$defer();',
            ['url' => $route->url(Sandbox::freePort()), 'queue' => 'the.key'],
        );

        self::assertContains($script->wait(), [1, 255]);
        self::assertSame(2, substr_count($script->errors(), 'the.key'));
    }

    /** @dataProvider routes */
    public function testAFailureThatFlushReportedIsNotLoggedAgain(Route $route): void
    {
        self::assertSame('reported', Php::run(<<<'PHP'
            $bunny = new VorpalBunny($url);
            $bunny->publishDeferred('no-such', '', 'x');
            try { $bunny->flush(); } catch (VorpalBunny\FlushException) { echo 'reported'; }
            PHP, ['url' => self::url($route)]));
    }

    public function testAFailureInASessionHandlerGoesToTheRequestsOwnLog(): void
    {
        [$server, $log] = [new Fpm(), Sandbox::newDirectory('log') . '/own.log'];
        $write = Php::define(['url' => self::url()]) . self::DEFER_A_FAILURE;

        $server->get($server->page("ini_set('error_log', '$log'); session_set_save_handler(new class extends
            SessionHandler { function write(\$id, \$data): bool { $write return true; } }, false);
            session_save_path(dirname('$log')); session_start(); \$_SESSION['changed'] = true;"));

        self::assertLogsTheFailure(Wait::until(fn () => @file_get_contents($log), 'the log'));
    }

    /** @dataProvider servers */
    public function testOneRequestsFailureNeverSurfacesInTheNext(Route $route, string $class): void
    {
        [$server, $queue] = [new $class(), $this->queue()];
        $start = Php::define(['url' => self::url($route), 'queue' => $queue]) . '$bunny = new VorpalBunny($url);';

        $server->get($server->page($start . self::DEFER_A_FAILURE));
        $next = $server->get($server->page($start . '$bunny->publishDeferred("", $queue, "x"); echo $bunny->flush();'));

        self::assertSame('1', $next);
        self::assertLogsTheFailure($server->errors());
        self::assertQueueHolds(['x'], $queue);
    }

    /** @dataProvider routes */
    public function testAForkedChildDoesNotSendItsParentsMessages(Route $route): void
    {
        $flushed = Php::run(<<<'PHP'
            $bunny = new VorpalBunny($url);
            $bunny->publishDeferred('', $queue, 'parent');
            if (pcntl_fork() === 0) {
                $bunny->publishDeferred('', $queue, 'child');
                exit;
            }
            pcntl_wait($status);
            echo $bunny->flush();
            PHP, ['url' => self::url($route), 'queue' => $queue = $this->queue()]);

        self::assertSame('1', $flushed);
        self::assertEqualsCanonicalizing(['parent', 'child'], self::observer()->bodies($queue));
    }

    private static function assertLogsTheFailure(string $log): void
    {
        self::assertSame(1, substr_count($log, 'the-id'), $log);
        self::assertStringContainsString('no-such', $log);
        self::assertStringContainsString('the.key', $log);
        self::assertStringNotContainsString('private', $log);
    }
}
