<?php

namespace VorpalBunny;

/** The broker turned it down, and getCode() gives the broker's reply code. */
class RefusedException extends Exception
{
}
