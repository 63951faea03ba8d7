<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Publishing;

use VorpalBunny;
use VorpalBunny\Tests\Rig\{BrokerTestCase, Php, Route};

/** Values are taken as PHP's own functions take them. The scripts here do not declare strict types. */
final class CoercionTest extends BrokerTestCase
{
    /** @dataProvider routes */
    public function testPropertiesAreCoerced(Route $route): void
    {
        Php::run(<<<'PHP'
            $uuid = new class { public function __toString() { return 'a-b'; } };
            $vb = new VorpalBunny($url);
            $vb->publish('', $queue, 'x', ['message_id' => 42, 'priority' => '5', 'expiration' => 60_000.0,
                'timestamp' => '1300000000', 'delivery_mode' => '1', 'correlation_id' => $uuid]);
            PHP, ['url' => self::url($route), 'queue' => $queue = $this->queue()]);

        $meant = ['delivery_mode' => 1, 'priority' => 5, 'correlation_id' => 'a-b', 'expiration' => '60000']
            + ['message_id' => '42', 'timestamp' => 1_300_000_000];
        self::assertEquals($meant, self::observer()->only($queue)->get_properties());
    }

    public function testWhatPhpWouldRefuseIsNamed(): void
    {
        $errors = Php::evaluate(<<<'PHP'
            foreach (['priority' => 'high', 'expiration' => false, 'type' => new stdClass()] as $name => $value) {
                try {
                    (new VorpalBunny('amqp://127.0.0.1'))->publish('', 'any', 'x', [$name => $value]);
                } catch (TypeError $error) {
                    $errors[] = str_contains($error->getMessage(), $name);
                }
            }
            return $errors;
            PHP);

        self::assertSame([true, true, true], $errors);
    }

    public function testDispatchHasItsCallersStrictness(): void
    {
        $events = new VorpalBunny\Dispatcher(new VorpalBunny(self::url()), 'amq.topic');

        $dispatch = fn () => $events->dispatch('any', 'x', ['message_id' => 42]);

        self::assertThrows(\TypeError::class, $dispatch, 'message_id');
    }

    public function testWhatAnUnsetVariableGivesIsNotGiven(): void
    {
        $queue = $this->queue();
        foreach ([false, ''] as $unset) {
            $options = array_fill_keys(['cacertfile', 'heartbeat', 'auth_mechanism', 'password_file', 'vhost'], $unset);

            (new VorpalBunny('amqp://localhost', $unset, 'guest', 'guest', $unset, $unset, $unset, $options))
                ->publish('', $queue, 'x');
        }

        self::assertQueueHolds(['x', 'x'], $queue);
    }
}
