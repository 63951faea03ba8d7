<?php

namespace VorpalBunny;

/** Some deferred messages failed. The broker has all the others. */
class FlushException extends Exception
{
    /**
     * In the order deferred, with `index` counting from 0 after the last flush.
     *
     * @var list<array{index: int, exchange: string, routing_key: string, message: string, properties: array,
     *     exception: Exception}>
     */
    public array $failures;
}
