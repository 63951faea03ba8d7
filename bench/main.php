<?php

declare(strict_types=1);

namespace VorpalBunny\Bench;

require __DIR__ . '/autoload.php';
require __DIR__ . '/../php-tests/autoload.php';

$sections = [
    'request' => Sections\Request::class,
    'loops' => Sections\Loops::class,
    'calls' => Sections\Calls::class,
    'distance' => Sections\Distance::class,
    'delayed' => Sections\Delayed::class,
    'replies' => Sections\Replies::class,
    'consume' => Sections\Consume::class,
    'symfony' => Sections\Symfony::class,
    'laravel' => Sections\Laravel::class,
    'scale' => Sections\Scale::class,
    'memory' => Sections\Footprint::class,
];

$arguments = preg_split('/[ ,]/', implode(' ', array_slice($argv, 1)), flags: PREG_SPLIT_NO_EMPTY);
$chosen = array_diff($arguments, ['--quick']) ?: array_keys($sections);
if ($unknown = array_diff($chosen, array_keys($sections))) {
    fwrite(STDERR, 'No section ' . implode(', ', $unknown) . '. There are ' . implode(', ', array_keys($sections)));
    exit(2);
}

$stage = new Harness\Stage(quick: in_array('--quick', $arguments, true));
$report = new Harness\Report(dirname(__DIR__) . '/target/bench/results.md');
$report->text($stage->describe());
foreach ($chosen as $name) {
    $start = time();
    (new $sections[$name]($stage, $report))->run();
    fwrite(STDERR, "($name took " . time() - $start . " s)\n\n");
}
$report->text('All ' . number_format($stage->arrived) . ' messages arrived.');
