<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Tls;

/** The four kinds of connection that TLS can protect. */
enum Link: string
{
    case Publisher = 'publishing over amqps';
    case Subscriber = 'subscribing over amqps';
    case Gateway = 'the gateway over amqps';
    case Https = 'publishing over https';

    public function scheme(): string
    {
        return $this === self::Https ? 'https' : 'amqps';
    }
}
