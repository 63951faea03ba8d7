<?php

declare(strict_types=1);

return [
    'name' => 'Shop',
    'env' => 'local',
    'timezone' => 'UTC',
    'locale' => 'en',
    'key' => 'base64:' . base64_encode(str_repeat('k', 32)),
    'cipher' => 'AES-256-CBC',
    'providers' => Illuminate\Support\ServiceProvider::defaultProviders()->toArray(),
];
