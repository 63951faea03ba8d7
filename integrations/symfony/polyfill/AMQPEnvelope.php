<?php

declare(strict_types=1);

/** AmqpReceivedStamp demands a class of this name. VorpalBunny\Symfony\ReceivedMessage has the methods. */
abstract class AMQPEnvelope // phpcs:ignore PSR1.Classes.ClassDeclaration.MissingNamespace
{
}
