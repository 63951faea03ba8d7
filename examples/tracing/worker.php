<?php

// The trace comes with each attempt at a job, and goes on in whatever the handler publishes.

declare(strict_types=1);

use VorpalBunny\Delivery;

$trace = null;

// A worker serves many traces, so its headers come from a callable.
$vb = new VorpalBunny('localhost', options: [
    'headers' => function () use (&$trace): array {
        return $trace === null ? [] : ['traceparent' => $trace];
    },
]);
$vb->setup('payments and receipts v1', function (VorpalBunny $vb): void {
    $vb->declareQueue('payments', 'quorum');
    $vb->declareQueue('receipts', 'quorum');
});

echo "Waiting\n";
$vb->consume('payments', function (Delivery $payment) use ($vb, &$trace): void {
    $trace = $payment->headers['traceparent'] ?? null;
    echo "Attempt $payment->attempt in $trace\n";
    if ($payment->attempt === 1) {
        throw new RuntimeException('The bank is busy');
    }
    $vb->publish('', 'receipts', "Paid $payment->body");
}, retry: [1, 10]);
