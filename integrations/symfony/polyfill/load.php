<?php

declare(strict_types=1);

// Applications use ext-amqp's constants and the stamps of symfony/amqp-messenger, which Composer will not install
// without ext-amqp. This supplies whichever of them is missing, so that both can be removed.
// phpcs:disable PSR1.Files.SideEffects

(static function (): void {
    $constants = [
        'AMQP_NOPARAM' => 0,
        'AMQP_DURABLE' => 2,
        'AMQP_PASSIVE' => 4,
        'AMQP_EXCLUSIVE' => 8,
        'AMQP_AUTODELETE' => 16,
        'AMQP_INTERNAL' => 32,
        'AMQP_MANDATORY' => 1024,
        'AMQP_IMMEDIATE' => 2048,
        'AMQP_DELIVERY_MODE_TRANSIENT' => 1,
        'AMQP_DELIVERY_MODE_PERSISTENT' => 2,
        'AMQP_EX_TYPE_DIRECT' => 'direct',
        'AMQP_EX_TYPE_FANOUT' => 'fanout',
        'AMQP_EX_TYPE_TOPIC' => 'topic',
        'AMQP_EX_TYPE_HEADERS' => 'headers',
    ];
    foreach ($constants as $name => $value) {
        defined($name) || define($name, $value);
    }

    // Composer's loader is ahead of this one, so the real classes win where they are installed.
    spl_autoload_register(static function (string $class): void {
        $file = match ($class) {
            AMQPEnvelope::class => 'AMQPEnvelope',
            Symfony\Component\Messenger\Bridge\Amqp\Transport\AmqpStamp::class => 'AmqpStamp',
            Symfony\Component\Messenger\Bridge\Amqp\Transport\AmqpReceivedStamp::class => 'AmqpReceivedStamp',
            default => null,
        };
        if ($file !== null) {
            require __DIR__ . "/$file.php";
        }
    });
})();
