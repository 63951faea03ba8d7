<?php

declare(strict_types=1);

// The page that FPM serves.

namespace VorpalBunny\Tests\Chaos;

require dirname(__DIR__) . '/autoload.php';

$address = json_decode(file_get_contents($_GET['addresses']), true)[$_GET['route']];
$random = new \Random\Randomizer(new \Random\Engine\Mt19937(crc32("$_GET[seed]/$_GET[name]")));
(new $_GET['visit']($_GET['name'], $_GET['queue'], new Ledger($_GET['ledger']), $random))->run($address);
