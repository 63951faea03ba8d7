<?php

// A web page. Every message that it sends carries the request's trace, or else starts one.

declare(strict_types=1);

$trace = $_SERVER['HTTP_TRACEPARENT'] ?? sprintf('00-%s-%s-01', bin2hex(random_bytes(16)), bin2hex(random_bytes(8)));

$vb = new VorpalBunny('localhost', options: ['headers' => ['traceparent' => $trace]]);
$vb->setup('payments v1', fn (VorpalBunny $vb) => $vb->declareQueue('payments', 'quorum'));
$vb->publish('', 'payments', 'order 7');

echo "Sent in $trace\n";
