<?php

// Answers each request with the sum of its numbers.

declare(strict_types=1);

use VorpalBunny\Delivery;

$vb = new VorpalBunny('localhost');
$vb->declareQueue('sums');
echo "Waiting\n";
$vb->consume('sums', function (Delivery $request): void {
    $request->reply(json_encode(array_sum($request->json())));
});
