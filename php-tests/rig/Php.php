<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

/** Runs PHP code, given without its opening tag, as a command-line script with the extension loaded. */
final class Php
{
    /**
     * @param array<string, mixed> $variables Defined before the code runs.
     * @param array<string, string> $ini
     * @param array<string, string> $environment
     */
    public static function start(string $code, array $variables = [], array $ini = [], array $environment = []): Process
    {
        $script = Sandbox::newDirectory('script') . '/script.php';
        file_put_contents($script, '<?php ' . self::define($variables) . $code);
        $settings = array_map(fn (string $name) => "-d$name=$ini[$name]", array_keys($ini));
        return new Process([PHP_BINARY, ...$settings, $script], $environment);
    }

    /** Returns the output of code that has to succeed and log nothing. */
    public static function run(string $code, array $variables = [], array $ini = [], float $seconds = 60): string
    {
        $script = self::start($code, $variables, $ini);
        if ($script->wait($seconds) !== 0 || $script->errors() !== '') {
            throw new \RuntimeException("Failed: {$script->describe()}");
        }
        return $script->output();
    }

    /** Like run(), for code that ends in a return statement. The value has to survive JSON. */
    public static function evaluate(string $code, array $variables = [], array $ini = [], float $seconds = 60): mixed
    {
        $body = self::define($variables) . $code;
        $json = self::run("echo json_encode((function () { $body\n})(), JSON_THROW_ON_ERROR);", [], $ini, $seconds);
        return json_decode($json, true, flags: JSON_THROW_ON_ERROR);
    }

    /** Code that defines the variables. */
    public static function define(array $variables): string
    {
        $assign = fn (string $name) => "\$$name = " . var_export($variables[$name], true) . '; ';
        return implode(array_map($assign, array_keys($variables)));
    }
}
