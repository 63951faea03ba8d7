<?php

namespace VorpalBunny;

/** Nothing was sent, since the user, the password or the vhost was turned down. */
class AuthenticationException extends Exception
{
}
