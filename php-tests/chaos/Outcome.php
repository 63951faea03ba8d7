<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

use VorpalBunny\AuthenticationException;
use VorpalBunny\NoReplyException;
use VorpalBunny\RefusedException;
use VorpalBunny\UnavailableException;
use VorpalBunny\UnconfirmedException;

/** What a publish told its caller. */
enum Outcome: string
{
    case Confirmed = 'confirmed';
    case NotSent = 'not sent';
    case Refused = 'refused';
    case Unconfirmed = 'unconfirmed';
    /** The request may have been handled, or have expired. */
    case NoReply = 'no reply';
    /** Written before each call. It stands if the worker is killed. */
    case NoAnswer = 'no answer';
    /** Something was thrown that does not say where the message is. */
    case Unexpected = 'unexpected';

    public static function of(?\Throwable $thrown): self
    {
        return match (true) {
            $thrown === null => self::Confirmed,
            $thrown instanceof UnavailableException, $thrown instanceof AuthenticationException => self::NotSent,
            $thrown instanceof RefusedException => self::Refused,
            $thrown instanceof UnconfirmedException => self::Unconfirmed,
            $thrown instanceof NoReplyException => self::NoReply,
            default => self::Unexpected,
        };
    }
}
