<?php

// Answers each request on the queue that the request names.

declare(strict_types=1);

use VorpalBunny\Delivery;

$vb = new VorpalBunny('localhost');
$vb->declareQueue('sums');
echo "Waiting\n";
$vb->consume('sums', function (Delivery $request) use ($vb): void {
    $vb->publish(
        exchange: '',
        routing_key: $request->properties['reply_to'] ?? throw new InvalidArgumentException('No reply_to'),
        message: json_encode(array_sum($request->json())),
        properties: ['correlation_id' => $request->properties['correlation_id'] ?? null],
        // A caller that gave up has taken its queue with it.
        mandatory: false,
    );
});
