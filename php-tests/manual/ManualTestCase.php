<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Manual;

use VorpalBunny\Tests\Rig\BrokerTestCase;

/** What the manual shows uses fixed names, so each test has the broker to itself, as a newcomer would. */
abstract class ManualTestCase extends BrokerTestCase
{
    protected const ROOT = __DIR__ . '/../..';

    protected function setUp(): void
    {
        self::emptyTheBroker();
        self::observer()->declareExchange('test_exchange');
        self::observer()->declareQueue('test');
        self::observer()->bind('test', 'test_exchange', 'test');
    }

    public static function tearDownAfterClass(): void
    {
        self::emptyTheBroker();
    }

    private static function emptyTheBroker(): void
    {
        self::broker()->evaluate(<<<'ERLANG'
            [catch rabbit_amqqueue:delete(Queue, false, false, <<"rig">>) || Queue <- rabbit_amqqueue:list(<<"/">>)],
            [rabbit_exchange:delete(Exchange, false, <<"rig">>)
                || {resource, <<"/">>, _, Name} = Exchange <- rabbit_exchange:list_names(),
                Name =/= <<>>, string:prefix(Name, "amq.") =:= nomatch], ok
            ERLANG);
    }
}
