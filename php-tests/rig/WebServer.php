<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

/** A real server that runs PHP pages with the extension loaded. It is ended with this object. */
abstract class WebServer
{
    public readonly int $port;
    public readonly Process $process;
    protected readonly string $directory;

    /** @param array<string, string> $ini */
    public function __construct(protected readonly int $workers = 1, array $ini = [])
    {
        $this->port = Sandbox::freePort();
        $this->directory = Sandbox::newDirectory('web');
        touch("$this->directory/errors.log");
        chmod("$this->directory/errors.log", 0666);
        $ini += ['error_log' => "$this->directory/errors.log"];
        $lines = array_map(fn (string $name) => "$name=$ini[$name]\n", array_keys($ini));
        file_put_contents("$this->directory/settings.ini", $lines);

        $environment = Sandbox::webEnvironment();
        $environment['PHP_INI_SCAN_DIR'] .= ":$this->directory";
        $this->process = new Process($this->configure(), $environment);
        $this->process->waitForPort($this->port);
    }

    /** Stores PHP code, given without its opening tag, and returns the path to request. */
    public function page(string $code): string
    {
        $path = "$this->directory/" . md5($code) . '.php';
        file_put_contents($path, "<?php $code");
        return $path;
    }

    /** PHP's error log. */
    public function errors(): string
    {
        return file_get_contents("$this->directory/errors.log");
    }

    /** Returns the body of the response. */
    abstract public function get(string $page, array $query = []): string;

    /** Writes the server's configuration, and returns the command that runs it in the foreground. */
    abstract protected function configure(): array;
}
