<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Clients;

use Illuminate\Contracts\Queue\Job as JobContract;
use Illuminate\Queue\Jobs\Job;
use PhpAmqpLib\Message\AMQPMessage;

final class LaravelAmqplibJob extends Job implements JobContract
{
    public function __construct(
        protected $container,
        private readonly AMQPMessage $message,
        protected $connectionName,
        protected $queue,
    ) {
    }

    public function getJobId(): string
    {
        return $this->uuid();
    }

    public function getRawBody(): string
    {
        return $this->message->getBody();
    }

    public function attempts(): int
    {
        return 1;
    }

    public function delete(): void
    {
        parent::delete();
        $this->message->ack();
    }
}
