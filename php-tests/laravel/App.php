<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Laravel;

use VorpalBunny\Tests\Rig\Php;
use VorpalBunny\Tests\Rig\Process;
use VorpalBunny\Tests\Rig\Sandbox;
use VorpalBunny\Tests\Rig\Wait;

/** A Laravel application in a folder of its own, whose default queue connection is named "rabbitmq". */
final class App
{
    public const PACKAGE = __DIR__ . '/../../integrations/laravel';

    public readonly string $path;

    /**
     * @param array<string, mixed> $connection
     * @param string $booted Code to run once it has booted, as a service provider's would.
     */
    public function __construct(array $connection, string $booted = '')
    {
        $this->path = Sandbox::newDirectory('laravel');
        Process::run(['cp', '-r', __DIR__ . '/skeleton/.', $this->path]);
        foreach (['bootstrap/cache', 'storage/framework', 'vendor/composer', 'app'] as $folder) {
            mkdir("$this->path/$folder", recursive: true);
        }
        $this->write('bootstrap/booted.php', "<?php $booted");
        $this->write('composer.json', '{"autoload": {"psr-4": {"App\\\\": "app/"}}}');
        $this->write('vendor/autoload.php', '<?php require_once "' . dirname(__DIR__) . '/autoload.php";');
        $this->write('vendor/composer/installed.json', '[' . file_get_contents(self::PACKAGE . '/composer.json') . ']');
        $this->write('storage/ran', '');
        $this->write('storage/log', '');

        $this->configure('cache', ['default' => 'file', 'stores' => [
            'file' => ['driver' => 'file', 'path' => "$this->path/storage/cache"],
            'array' => ['driver' => 'array'],
        ]]);
        $this->configure('logging', ['default' => 'file', 'channels' => [
            'file' => ['driver' => 'single', 'path' => "$this->path/storage/log"],
        ]]);
        $this->configure('database', ['default' => 'sqlite', 'connections' => [
            'sqlite' => ['driver' => 'sqlite', 'database' => "$this->path/storage/sqlite", 'prefix' => ''],
        ]]);
        $this->configure('view', ['paths' => [], 'compiled' => "$this->path/storage/framework"]);
        $this->connect($connection);
        $this->database()->exec('pragma journal_mode = wal;
            create table failed_jobs (id integer primary key, uuid unique, connection, queue, payload,
                exception, failed_at);
            create table job_batches (id primary key, name, total_jobs integer, pending_jobs integer,
                failed_jobs integer, failed_job_ids, options, cancelled_at, created_at, finished_at)');
    }

    /** @param array<string, mixed> $connection */
    public function connect(array $connection): void
    {
        $this->configure('queue', [
            'default' => 'rabbitmq',
            'connections' => ['rabbitmq' => $connection + ['driver' => 'vorpal']],
            'failed' => ['driver' => 'database-uuids', 'database' => 'sqlite', 'table' => 'failed_jobs'],
            'batching' => ['database' => 'sqlite', 'table' => 'job_batches'],
        ]);
    }

    public function configure(string $file, array $values): void
    {
        $this->write("config/$file.php", '<?php return ' . var_export($values, true) . ';');
    }

    public function write(string $file, string $content): void
    {
        file_put_contents("$this->path/$file", $content);
    }

    /** Code that boots the application as `$app`. */
    public function boot(): string
    {
        return "\$app = require '$this->path/bootstrap/app.php';"
            . '$app->make(Illuminate\Contracts\Console\Kernel::class)->bootstrap();';
    }

    /** Runs code in the booted application, with Task imported, and gives what it returns. */
    public function evaluate(string $code, array $variables = []): mixed
    {
        $prelude = 'restore_exception_handler(); class_alias(' . Task::class . '::class, "Task");';
        return Php::evaluate($this->boot() . $prelude . $code, $variables);
    }

    /** Dispatches a Task of each name. */
    public function dispatch(array $names, ?string $queue = null): void
    {
        $this->evaluate(
            '$app["queue"]->bulk(array_map(fn ($name) => new Task((string) $name), $names), "", $queue);',
            compact('names', 'queue'),
        );
    }

    public function start(string ...$arguments): Process
    {
        return new Process([PHP_BINARY, "$this->path/artisan", ...$arguments]);
    }

    /** Runs a command that has to succeed, and gives its output. */
    public function artisan(string ...$arguments): string
    {
        return Process::run([PHP_BINARY, "$this->path/artisan", ...$arguments]);
    }

    public function workOff(string ...$options): void
    {
        $this->artisan('queue:work', '--stop-when-empty', ...$options);
    }

    /** @return list<string> Each run of a Task so far, as NAME#ATTEMPT. */
    public function runs(): array
    {
        return file("$this->path/storage/ran", FILE_IGNORE_NEW_LINES);
    }

    public function awaitRuns(int $count, float $seconds = 15): void
    {
        Wait::until(fn () => count($this->runs()) >= $count, "$count runs in $this->path", $seconds);
    }

    /** @return list<string> The class of each exception in the failure store. */
    public function failures(): array
    {
        $exceptions = $this->database()->query('select exception from failed_jobs')->fetchAll(\PDO::FETCH_COLUMN);
        return array_map(fn (string $text) => strtok($text, ': '), $exceptions);
    }

    public function log(): string
    {
        return file_get_contents("$this->path/storage/log");
    }

    public function database(): \PDO
    {
        return new \PDO("sqlite:$this->path/storage/sqlite");
    }
}
