<?php

namespace VorpalBunny;

/** Nothing was sent, so trying again cannot make a duplicate. */
class UnavailableException extends Exception
{
}
