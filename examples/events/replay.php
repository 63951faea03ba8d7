<?php

// Once the bug is fixed, this gives the worker its dead letters again.

declare(strict_types=1);

echo 'Replayed ', (new VorpalBunny('localhost'))->replayDeadLetters('mailer'), "\n";
