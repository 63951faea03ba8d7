<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Faults;

use VorpalBunny\Tests\Rig\{Apache, Fpm, Php, Route, Sandbox, Wait};

/** Servers fork, reload and restart around the extension. */
final class WebServerLifecycleTest extends FaultTestCase
{
    /** @dataProvider routes */
    public function testPreloadingMayPublishBeforeFpmForksItsWorkers(Route $route): void
    {
        $queue = $this->queue();
        $start = Php::define(['url' => self::url($route), 'queue' => $queue]) . '$bunny = new VorpalBunny($url);';
        $preload = Sandbox::newDirectory('preload') . '/preload.php';
        file_put_contents($preload, "<?php $start"
            . '$bunny->publish("", $queue, (string) getmypid()); $bunny->publishDeferred("", $queue, "deferred");');
        $fpm = new class (8, ['opcache.preload' => $preload]) extends Fpm {
            /** A master that is root leaves preloading to a child, so this one sees itself as another user. */
            protected function configure(): array
            {
                return [...(posix_geteuid() ? [] : ['unshare', '--map-user=65534']), ...parent::configure()];
            }
        };
        $page = $fpm->page($start . 'echo $bunny->publish("", $queue, $_GET["n"]);');

        $answers = $fpm->getMany($page, array_map(fn (string $number) => ['n' => $number], self::numbers(400)));

        self::assertSame([str_repeat('1', 400), ''], [implode(iterator_to_array($answers)), $fpm->errors()]);
        $expected = [(string) $fpm->process->pid, 'deferred', ...self::numbers(400)];
        self::assertEqualsCanonicalizing($expected, self::observer()->bodies($queue));
    }

    public static function reloads(): iterable
    {
        return self::onEachRoute([
            "Apache's graceful restart" => [Apache::class, SIGUSR1],
            "FPM's reload" => [Fpm::class, SIGUSR2],
        ]);
    }

    /** @dataProvider reloads */
    public function testEachGenerationOfWorkersPublishesAndLeavesNothing(Route $route, string $class, int $signal): void
    {
        [$server, $user, $queue] = [new $class(), self::user(), $this->queue()];
        $variables = ['url' => self::url($route, $user), 'amqp' => self::url(user: $user), 'queue' => $queue];
        $pid = $server->page('echo getmypid();');
        $page = $server->page(Php::define($variables) . <<<'PHP'
            $bunny = new VorpalBunny($url);
            $bunny->publish('', $queue, "confirmed $_GET[n]");
            $bunny->publishDeferred('', $queue, "deferred $_GET[n]");
            (new VorpalBunny($amqp))->subscribe()->next(0);
            try {
                $bunny->publish('no-such-exchange', '', 'x');
            } catch (VorpalBunny\RefusedException $refusal) {
                echo $refusal->getCode();
            }
            PHP);

        foreach (self::numbers(3) as $generation) {
            self::assertSame('404', $server->get($page, ['n' => $generation]), $server->errors());
            self::assertQueueHolds(["confirmed $generation", "deferred $generation"], $queue);
            $worker = (int) $server->get($pid);
            $server->process->signal($signal);
            Wait::until(fn () => !posix_kill($worker, 0), 'the old worker to end');
        }

        $left = $route === Route::Gateway ? 1 : 0;
        Wait::until(fn () => count(self::broker()->admin()->connections($user)) <= $left, 'connections to close');
        self::assertSame('', $server->errors());
    }
}
