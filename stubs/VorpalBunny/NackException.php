<?php

namespace VorpalBunny;

/** One queue did not take the message, perhaps for being full. Others may have. */
class NackException extends RefusedException
{
}
