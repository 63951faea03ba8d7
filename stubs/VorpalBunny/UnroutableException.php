<?php

namespace VorpalBunny;

/** The message matched no binding. The code is 312. */
class UnroutableException extends RefusedException
{
}
