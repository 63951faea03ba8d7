<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

use Random\Randomizer;
use VorpalBunny\Delivery;

/** Answers each request twice, the second time without its correlation id, while its caller may be asking again. */
final class ReplyWorker extends Worker
{
    public function declare(): void
    {
        $this->bunny->declareQueue($this->queue, 'quorum');
    }

    public function run(Handler $handler, Randomizer $random): void
    {
        $this->bunny->consume($this->queue, function (Delivery $request) use ($handler): void {
            $handler($request);
            if ($request->settlement() !== null || !isset($request->properties['reply_to'])) {
                return;
            }
            try {
                $request->reply(md5($request->body));
                $this->bunny->publish('', $request->properties['reply_to'], md5($request->body));
            } catch (\VorpalBunny\Exception) {
                // The job is done, and its caller will be told that no reply came.
            }
        }, ...self::options($random));
    }
}
