<?php

namespace VorpalBunny;

/** A failure of the broker or the network. Bad input is an InvalidArgumentException or a TypeError instead. */
class Exception extends \RuntimeException
{
}
