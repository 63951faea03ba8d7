<?php

namespace VorpalBunny;

/** It was sent and no answer came. It may have arrived, or may yet. */
class UnconfirmedException extends Exception
{
    /** The id under which it would arrive. Null for a topology call. */
    public ?string $message_id;
}
