<?php

declare(strict_types=1);

namespace VorpalBunny\Chaos;

require __DIR__ . '/autoload.php';

$options = getopt('', ['seed:', 'faults:', 'messages:', 'only:', 'client:']);
$seed = (int) ($options['seed'] ?? random_int(1, 999_999));
$kinds = isset($options['only']) ? explode(',', $options['only']) : Faults::kinds();
$visit = ['ours' => OurVisit::class, 'hasty' => HastyVisit::class][$options['client'] ?? 'ours'] ?? null;
if ($visit === null || array_diff($kinds, Faults::kinds())) {
    fwrite(STDERR, 'The clients are ours and hasty. The faults are ' . implode(', ', Faults::kinds()) . "\n");
    exit(2);
}

$directory = dirname(__DIR__) . '/target/chaos';
is_dir($directory) || mkdir($directory, recursive: true);
echo "Seed $seed. The ledger is $directory/ledger.tsv\n";

$campaign = new Campaign($seed, $visit, new Ledger("$directory/ledger.tsv"), fn (string $line) => print "$line\n");
$verdict = $campaign->run($kinds, (int) ($options['faults'] ?? 54), (int) ($options['messages'] ?? 100_000));
echo "\n", $verdict->describe();
exit($verdict->breaches ? 1 : 0);
