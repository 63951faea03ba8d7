<?php

// Usage: php review.php QUEUE [CLASS]
// Lists the queue's dead letters, and replays those that failed with that exception.

declare(strict_types=1);

$vb = new VorpalBunny('localhost');
foreach ($vb->deadLetters($argv[1]) as $letter) {
    $when = $letter->failed_at?->format('c');
    echo "$when on $letter->host, attempt $letter->attempts: $letter->exception: $letter->error\n";
    if (isset($argv[2]) && $letter->exception === $argv[2]) {
        $letter->replay();
        echo "  replayed\n";
    }
}
