<?php

// Usage: php client.php NUMBER...

declare(strict_types=1);

use VorpalBunny\{NoReplyException, UnroutableException};

$vb = new VorpalBunny('localhost');
$numbers = array_map(intval(...), array_slice($argv, 1));

try {
    $reply = $vb->request('', 'sums', json_encode($numbers), timeout: 5);
    echo "The sum is {$reply->json()}\n";
} catch (NoReplyException | UnroutableException) {
    fwrite(STDERR, "No answer: is server.php running?\n");
    exit(1);
}
