<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Harness;

/** Markdown, printed and saved as it comes. */
final class Report
{
    public function __construct(private readonly string $path)
    {
        is_dir(dirname($path)) || mkdir(dirname($path), recursive: true);
        file_put_contents($path, '');
    }

    public function text(string $paragraph): void
    {
        echo "$paragraph\n\n";
        file_put_contents($this->path, "$paragraph\n\n", FILE_APPEND);
    }

    /**
     * @param list<string> $columns
     * @param list<list<string|int|float>> $rows
     */
    public function table(array $columns, array $rows): void
    {
        $line = fn (array $cells) => '| ' . implode(' | ', array_map(self::cell(...), $cells)) . ' |';
        $this->text(implode("\n", array_map($line, [$columns, array_fill(0, count($columns), '---'), ...$rows])));
    }

    /** @param list<array{string, float, string}> $ratios What is compared, the outcome, and the aim. */
    public function ratios(array $ratios): void
    {
        $rows = array_map(fn (array $ratio) => [$ratio[0], self::times($ratio[1]), $ratio[2]], $ratios);
        $this->table(['Ratio', 'Measured', 'Aim'], $rows);
    }

    public static function times(float $ratio): string
    {
        return number_format($ratio, $ratio < 10 ? 2 : 1) . '×';
    }

    public static function cell(string|int|float $value): string
    {
        return is_string($value) ? $value : number_format($value, is_float($value) && $value < 100 ? 1 : 0);
    }
}
