<?php

// The exchange '' delivers to the queue that the routing key names.

declare(strict_types=1);

$vb = new VorpalBunny('localhost');
$vb->declareQueue('hello');
$vb->publish('', 'hello', 'Hello World!');
echo "The broker has it\n";
