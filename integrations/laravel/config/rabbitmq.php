<?php

// What the connection named "rabbitmq" takes from the environment, where config/queue.php does not say.

declare(strict_types=1);

return [
    'queue' => env('RABBITMQ_QUEUE', 'default'),
    'hosts' => [
        [
            'host' => env('RABBITMQ_HOST'),
            'port' => env('RABBITMQ_PORT'),
            'user' => env('RABBITMQ_USER'),
            'password' => env('RABBITMQ_PASSWORD'),
            'vhost' => env('RABBITMQ_VHOST'),
        ],
    ],
    'worker' => env('RABBITMQ_WORKER'),
];
