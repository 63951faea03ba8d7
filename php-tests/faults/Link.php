<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Faults;

use VorpalBunny\Tests\Rig\Route;

/** The connections that a message may cross, any of which can fail. */
enum Link: string
{
    case WorkerToBroker = 'worker to broker';
    case WorkerToGateway = 'worker to gateway';
    case GatewayToBroker = 'gateway to broker';

    /** The protocol that is spoken on it. */
    public function carries(): Route
    {
        return $this === self::WorkerToGateway ? Route::Gateway : Route::Amqp;
    }
}
