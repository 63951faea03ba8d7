<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Manual;

use VorpalBunny\Tests\Rig\Gateway;
use VorpalBunny\Tests\Rig\Php;
use VorpalBunny\Tests\Rig\Process;
use VorpalBunny\Tests\Rig\Sandbox;

/**
 * Runs the ```php blocks of each page in order, each as a script of its own with $vb defined and a
 * gateway on its stock port. A block that is fenced as ```php fragment is only checked for syntax.
 */
final class PagesTest extends ManualTestCase
{
    /** A block that is still running after this long is taken for a worker, and has to end on SIGTERM. */
    private const WORKER_SECONDS = 3;

    public static function pages(): iterable
    {
        foreach (glob(self::ROOT . '/{README,docs/*,integrations/*/README}.md', GLOB_BRACE) as $path) {
            $page = file_get_contents($path);
            if (preg_match_all('/^ *```php( fragment)?\n(.*?)^ *```$/ms', $page, $blocks, PREG_SET_ORDER)) {
                yield substr($path, strlen(self::ROOT) + 1) => [$blocks];
            }
        }
    }

    public function testTheSampleForAFailedFlushGoesOnPastASecondFailure(): void
    {
        $page = file_get_contents(self::ROOT . '/docs/publishing.md');
        preg_match('/```php\n([^`]*FlushException[^`]*)```/', $page, $sample);
        $firstIsBad = <<<'PHP'
            $vb = new class ('localhost') extends VorpalBunny {
                public function flush(): int
                {
                    try {
                        return parent::flush();
                    } finally {
                        $this->bindQueue('test', 'test_exchange', 'late');
                    }
                }
            };
            $vb->publishDeferred('no-such', '', 'fails twice');
            $vb->publishDeferred('test_exchange', 'late', 'fails once');
            PHP;

        $script = Php::start($firstIsBad . $sample[1]);

        self::assertSame(0, $script->wait(), $script->errors());
        self::assertStringContainsString('no-such', $script->errors());
        self::assertContains('fails once', self::observer()->bodies('test'));
    }

    /** @dataProvider pages */
    public function testEveryBlockRuns(array $blocks): void
    {
        $gateway = new Gateway(port: 15670);
        $directory = Sandbox::newDirectory('page');
        $autoload = 'require ' . var_export(self::ROOT . '/php-tests/autoload.php', true);
        file_put_contents($prelude = "$directory/prelude.php", "<?php $autoload; \$vb = new VorpalBunny('localhost');");

        foreach ($blocks as $number => [$fenced, $isFragment, $code]) {
            file_put_contents($script = "$directory/$number.php", str_contains($code, '<?php') ? $code : "<?php $code");
            $process = new Process([PHP_BINARY, $isFragment ? '-l' : "-dauto_prepend_file=$prelude", $script]);
            try {
                $process->wait(self::WORKER_SECONDS);
            } catch (\RuntimeException) {
                $process->signal(SIGTERM);
            }

            self::assertSame(0, $process->wait(), "$fenced\n{$process->describe()}");
            self::assertDoesNotMatchRegularExpression('/PHP (Warning|Notice|Deprecated)/', $process->errors(), $fenced);
        }
        $gateway->stop();
    }
}
