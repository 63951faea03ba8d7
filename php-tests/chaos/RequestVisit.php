<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

/** A few request() calls. Some give up so soon that a reply comes while a later one is waiting. */
final class RequestVisit extends OurVisit
{
    protected function publishSome(): void
    {
        foreach ($this->messages(1, 4) as $message) {
            $this->ledger->write(self::entry($message, 'request', ...$this->send('request', $message)));
        }
    }

    protected function perform(string $call, string $exchange, string $routingKey, string $body): void
    {
        $timeout = $this->random->getInt(1, 10) === 1 ? 0.25 : self::DEADLINE;
        if ($this->bunny->request($exchange, $routingKey, $body, timeout: $timeout)->body !== md5($body)) {
            throw new \UnexpectedValueException("The reply is another request's");
        }
    }
}
