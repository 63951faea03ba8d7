<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Harness;

/** Panels of horizontal bars side by side, with a row for each contender. */
final class Chart
{
    private const LABEL_WIDTH = 270;
    private const PANEL_WIDTH = 300;
    private const LONGEST_BAR = 230;
    private const ROW_HEIGHT = 26;

    /** @param array<string, array<string, float>> $panels Values by contender, under each panel's title. */
    public static function svg(string $title, array $panels): string
    {
        $names = array_keys(reset($panels));
        $top = fn (int $row): int => 70 + $row * self::ROW_HEIGHT;
        $shapes = [self::text(16, 26, $title, 'font-size="15" font-weight="bold"')];
        foreach ($names as $row => $name) {
            $shapes[] = self::text(self::LABEL_WIDTH - 10, $top($row) + 14, $name, 'text-anchor="end"');
        }
        $left = self::LABEL_WIDTH;
        foreach ($panels as $heading => $values) {
            $shapes[] = self::text($left, 56, $heading, 'font-weight="bold"');
            foreach ($names as $row => $name) {
                $length = (int) ceil($values[$name] / max($values) * self::LONGEST_BAR);
                $colour = str_starts_with($name, 'VorpalBunny') ? '#e8590c' : '#9aa4af';
                $shapes[] = "<rect x=\"$left\" y=\"{$top($row)}\" width=\"$length\" height=\"18\" fill=\"$colour\"/>";
                $shapes[] = self::text($left + $length + 6, $top($row) + 14, Report::cell($values[$name]));
            }
            $left += self::PANEL_WIDTH;
        }
        $body = implode("\n", $shapes);
        return <<<SVG
            <svg xmlns="http://www.w3.org/2000/svg" width="$left" height="{$top(count($names))}"
                 font-family="sans-serif" font-size="13" fill="#1f2328" role="img">
            <title>$title</title>
            <rect width="100%" height="100%" fill="#fff"/>
            $body
            </svg>

            SVG;
    }

    private static function text(int $x, int $y, string $text, string $attributes = ''): string
    {
        return rtrim("<text x=\"$x\" y=\"$y\" $attributes") . '>' . htmlspecialchars($text) . '</text>';
    }
}
