<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Symfony;

use Symfony\Component\Yaml\Yaml;
use VorpalBunny\Tests\Rig\Php;
use VorpalBunny\Tests\Rig\Process;
use VorpalBunny\Tests\Rig\Sandbox;
use VorpalBunny\Tests\Rig\Wait;

/** A Symfony application on disk, which is run in processes of its own. */
final class App
{
    public readonly string $directory;
    /** @var array<string, string> */
    private array $environment;

    /**
     * @param array $messenger What goes under framework.messenger. By default, jobs go to the first transport.
     * @param ?array $services In place of the tests' handlers and their recorder.
     */
    public function __construct(array $messenger, ?array $services = null, ?string $directory = null)
    {
        require_once 'Symfony/Component/Yaml/autoload.php';
        $this->directory = $directory ?? Sandbox::newDirectory('symfony');
        $this->environment = ['APP_DIRECTORY' => $this->directory];
        $tagged = fn (string $tag) => ['arguments' => ['%kernel.project_dir%'], 'tags' => [$tag]];
        $services ??= [
            JobHandler::class => $tagged('messenger.message_handler'),
            BatchHandler::class => $tagged('messenger.message_handler'),
            EventRecorder::class => $tagged('kernel.event_subscriber'),
        ];
        $messenger += ['routing' => ['*' => array_key_first($messenger['transports'])]];
        file_put_contents("$this->directory/config.yaml", Yaml::dump([
            'framework' => ['secret' => 'jabberwock', 'http_method_override' => false, 'messenger' => $messenger],
            'services' => $services + [PlainSerializer::class => null],
        ], 8));
    }

    public function withoutExtAmqp(bool $keepsBridge): self
    {
        $ini = Sandbox::newDirectory('ini');
        foreach (preg_grep('/amqp[^\/]*$/', glob(getenv('PHP_INI_SCAN_DIR') . '/*'), PREG_GREP_INVERT) as $file) {
            copy($file, "$ini/" . basename($file));
        }
        $this->environment += ['PHP_INI_SCAN_DIR' => $ini, 'WITHOUT_BRIDGE' => (string) !$keepsBridge];
        return $this;
    }

    /** @param string $command Its words are separated by spaces. */
    public function start(string $command, string $input = ''): Process
    {
        $words = [PHP_BINARY, __DIR__ . '/console.php', ...explode(' ', $command)];
        return new Process($words, $this->environment + ['COLUMNS' => '200', 'SHELL_INTERACTIVE' => '1'], $input);
    }

    /** Returns the output of a command that has to succeed. */
    public function run(string $command, string $input = ''): string
    {
        return self::output($this->start($command, $input));
    }

    /** Runs code that has $kernel and $bus, and returns what that returns. */
    public function evaluate(string $code, array $variables = []): mixed
    {
        $prelude = <<<'PHP'
            use Symfony\Component\Messenger\Bridge\Amqp\Transport\{AmqpReceivedStamp, AmqpStamp};
            use Symfony\Component\Messenger\Stamp\{DelayStamp, TransportMessageIdStamp, TransportNamesStamp};
            use VorpalBunny\Tests\Symfony\{BatchJob, Job, Kernel};
            require $boot;
            $bus = ($kernel = new Kernel(getenv('APP_DIRECTORY')))->bus();
            $variables = get_defined_vars();
            PHP;
        $script = "$prelude echo json_encode((function () use (\$variables) { extract(\$variables); $code\n})());";
        $variables += ['boot' => __DIR__ . '/boot.php'];
        return json_decode(self::output(Php::start($script, $variables, [], $this->environment)), true);
    }

    /** @param list<string> $jobs */
    public function dispatch(array $jobs, ?string $transport = null, ?string $key = null): void
    {
        $this->evaluate(<<<'PHP'
            $stamps = [new AmqpStamp($key), ...$transport ? [new TransportNamesStamp($transport)] : []];
            array_map(fn ($name) => $bus->dispatch(new Job($name), $stamps), $jobs);
            PHP, compact('jobs', 'transport', 'key'));
    }

    /**
     * @param 'runs'|'charges'|'idle' $name
     * @return list<string>
     */
    public function journal(string $name = 'runs'): array
    {
        return is_file("$this->directory/$name") ? file("$this->directory/$name", FILE_IGNORE_NEW_LINES) : [];
    }

    public function waitFor(int $lines, string $journal = 'runs'): void
    {
        Wait::until(fn () => count($this->journal($journal)) >= $lines, "$lines lines of $journal", 30);
    }

    /** @param 'go'|'mended' $flag See JobHandler. */
    public function raise(string $flag): void
    {
        touch("$this->directory/$flag");
    }

    private static function output(Process $process): string
    {
        return $process->wait(60) === 0 ? $process->output() : throw new \RuntimeException($process->describe());
    }
}
