<?php

// Usage: php client.php NUMBER...

declare(strict_types=1);

$vb = new VorpalBunny('localhost');
$vb->declareQueue('sums');
$replies = $vb->subscribe();

$id = bin2hex(random_bytes(8));
$vb->publish('', 'sums', json_encode(array_map(intval(...), array_slice($argv, 1))), [
    'reply_to' => $replies->queue,
    'correlation_id' => $id,
    // The request is dropped when this script stops waiting for it.
    'expiration' => 5000,
]);

while ($reply = $replies->next(timeout: 5)) {
    $reply->ack();
    if ($reply->properties['correlation_id'] === $id) {
        exit("The sum is {$reply->json()}\n");
    }
}
fwrite(STDERR, "No answer: is server.php running?\n");
exit(1);
