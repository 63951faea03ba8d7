<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Publishing;

use VorpalBunny;
use VorpalBunny\Tests\Rig\{BrokerTestCase, Php, Proxy};

/** The classes behave as PHP's own do. This file has strict types; the scripts that it runs do not. */
final class NativeBehaviourTest extends BrokerTestCase
{
    public function testNamedArgumentsMaySkipAndReorder(): void
    {
        $bunny = new VorpalBunny(call_timeout: 5, port: 5672);

        $bunny->publish(mandatory: false, message: 'named', routing_key: $queue = $this->queue(), exchange: '');

        self::assertQueueHolds(['named'], $queue);
        self::assertThrows(\Error::class, fn () => $bunny->publish('', $queue, 'x', routingKey: 'a'), 'routingKey');
        self::assertThrows(\ArgumentCountError::class, fn () => $bunny->publish('', message: 'x'), 'routing_key');
    }

    public function testArgumentsAreCounted(): void
    {
        self::assertThrows(\ArgumentCountError::class, fn () => (new VorpalBunny())->publish('', 'key'), 'publish');
        self::assertThrows(
            \ArgumentCountError::class,
            fn () => (new VorpalBunny())->purgeQueue('a', 'b'),
            'purgeQueue',
        );
    }

    public function testStrictTypesAreKept(): void
    {
        $bunny = new VorpalBunny(self::url());

        self::assertThrows(
            \TypeError::class,
            fn () => new VorpalBunny('localhost', '5672'),
            '#2 ($port)',
            'string given',
        );
        self::assertThrows(\TypeError::class, fn () => new VorpalBunny(call_timeout: '3'), '$call_timeout');
        self::assertThrows(\TypeError::class, fn () => $bunny->publish('', 'key', 42), '#3 ($message)');
        self::assertThrows(\TypeError::class, fn () => $bunny->publish('', 'key', null), '#3 ($message)');
        self::assertThrows(\TypeError::class, fn () => $bunny->publish('', 'key', 'x', 'y'), '#4 ($properties)');
        self::assertThrows(\TypeError::class, fn () => $bunny->publish('', 'key', 'x', [], 1), '#5 ($mandatory)');
    }

    public function testWeakModeCoerces(): void
    {
        Php::run(<<<'PHP'
            $bunny = new VorpalBunny('localhost', '5672', session_timeout: 300.0, call_timeout: '2.5');
            $bunny->publish('', $queue, 42, [], 1, 0);
            $bunny->publish('', $queue, 1.5);
            $bunny->publish('', $queue, new class { function __toString() { return 'stringable'; } });
            PHP, ['queue' => $queue = $this->queue()]);

        self::assertQueueHolds(['42', '1.5', 'stringable'], $queue);
    }

    public static function weakCalls(): array
    {
        return [
            'array for a string' => [
                '$bunny->publish("", $queue, []);',
                'TypeError',
                '($message) must be of type string',
            ],
            'word for an int' => ['new VorpalBunny("localhost", "amqp");', 'TypeError', '($port) must be of type ?int'],
            'null for a string' => ['$bunny->publish(null, $queue, "x");', 'Deprecated', '($exchange)'],
            'throwing __toString' => [
                '$bunny->publish("", $queue, new class { function __toString() { throw new Error("mine"); } });',
                'Uncaught Error',
                'mine',
            ],
        ];
    }

    /** @dataProvider weakCalls */
    public function testWeakModeComplainsAsPhpDoes(string $code, string $kind, string $text): void
    {
        $script = Php::start("\$bunny = new VorpalBunny(port: 5672); $code", ['queue' => $this->queue()]);
        $script->wait();

        self::assertStringContainsString($kind, $script->errors());
        self::assertStringContainsString($text, $script->errors());
    }

    public function testAnArgumentMayPublishWhileItIsConverted(): void
    {
        Php::run(<<<'PHP'
            $bunny = new VorpalBunny(port: 5672);
            $bunny->publish('', $queue, new class {
                function __toString() { $GLOBALS['bunny']->publish('', $GLOBALS['queue'], 'inner'); return 'outer'; }
            });
            PHP, ['queue' => $queue = $this->queue()]);

        self::assertQueueHolds(['inner', 'outer'], $queue);
    }

    public function testConstructingDoesNoIo(): void
    {
        $proxy = new Proxy(5672);

        new VorpalBunny(self::url(via: $proxy));

        self::assertSame(0, $proxy->accepted());
    }

    public function testItCanBeExtended(): void
    {
        $bunny = new class (self::url(), $queue = $this->queue()) extends VorpalBunny {
            public function __construct(string $url, private readonly string $queue)
            {
                parent::__construct($url);
            }

            public function say(string $text): void
            {
                $this->publish('', $this->queue, $text);
            }
        };

        $bunny->say('inherited');

        self::assertQueueHolds(['inherited'], $queue);
    }

    public function testItCanBeMocked(): void
    {
        foreach ([VorpalBunny::class, VorpalBunny\Publisher::class] as $class) {
            $mock = $this->createMock($class);
            $mock->expects(self::once())->method('publish')->with('events', 'key', 'x', [], true)->willReturn(false);

            self::assertFalse($mock->publish('events', 'key', 'x'));
            self::assertStringContainsString('Mock', print_r($mock, true));
        }
    }

    public function testAnUnconstructedObjectThrows(): void
    {
        $bunny = new class extends VorpalBunny {
            public function __construct()
            {
            }
        };

        self::assertThrows(\Error::class, fn () => $bunny->publish('', 'key', 'x'), 'construct');
    }

    public function testExceptionsFormTheDocumentedTree(): void
    {
        $parents = [
            VorpalBunny\Exception::class => \RuntimeException::class,
            VorpalBunny\NackException::class => VorpalBunny\RefusedException::class,
            VorpalBunny\UnroutableException::class => VorpalBunny\RefusedException::class,
            VorpalBunny\UnconfirmedException::class => VorpalBunny\Exception::class,
        ];
        foreach ($parents as $class => $parent) {
            $exception = new $class('thrown by a fake', 7);

            self::assertSame($parent, get_parent_class($exception));
            self::assertSame([7, __FILE__], [$exception->getCode(), $exception->getFile()]);
        }
    }

    public function testPhpinfoHasASection(): void
    {
        $info = Php::run('phpinfo(INFO_MODULES);');

        self::assertMatchesRegularExpression('/^vorpal_bunny\n\n(.+\n)*.*' . phpversion('vorpal_bunny') . '$/m', $info);
    }
}
