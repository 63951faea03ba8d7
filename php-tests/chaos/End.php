<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

/** Where a message was when the campaign ended. */
enum End: string
{
    case Handled = 'handled';
    /** In its queue, or in one of that queue's wait queues. */
    case Waiting = 'waiting';
    case Dead = 'dead';
}
