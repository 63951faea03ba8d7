<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

require dirname(__DIR__) . '/autoload.php';

$options = getopt('', ['campaign:', 'seed:', 'faults:', 'messages:', 'only:']);
$number = fn (string $option) => isset($options[$option]) ? (int) $options[$option] : null;
$name = $options['campaign'] ?? 'publishing';
$plan = Plan::all()[$name] ?? null;
$kinds = isset($options['only']) ? explode(',', $options['only']) : Faults::kinds();
if ($plan === null || array_diff($kinds, Faults::kinds())) {
    fwrite(STDERR, 'The campaigns are ' . implode(', ', array_keys(Plan::all())) . ".\n");
    fwrite(STDERR, 'The faults are ' . implode(', ', Faults::kinds()) . ".\n");
    exit(2);
}

$directory = dirname(__DIR__, 2) . '/target/chaos';
is_dir($directory) || mkdir($directory, recursive: true);
$ledger = new Ledger("$directory/$name.tsv");
$seed = $number('seed') ?? random_int(1, 999_999);
echo "The $name campaign, with seed $seed. The ledger is $ledger->path\n";

$plan = $plan->resized($number('faults'), $number('messages'));
$verdict = (new Campaign($seed, $plan, $ledger, fn (string $line) => print "$line\n"))->run($kinds);
echo "\n", $verdict->describe();
exit($verdict->breaches ? 1 : 0);
