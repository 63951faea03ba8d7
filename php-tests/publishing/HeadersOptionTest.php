<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Publishing;

use VorpalBunny;
use VorpalBunny\Dispatcher;
use VorpalBunny\Tests\Rig\{BrokerTestCase, Fpm, Observer, Php, Route};

final class HeadersOptionTest extends BrokerTestCase
{
    private const HEADERS = ['tenant' => 'north', 'tags' => ['a', 1]];

    public static function forms(): iterable
    {
        return self::onEachRoute([
            'an array' => [self::HEADERS],
            'a closure' => [fn () => self::HEADERS],
            'a method' => [[self::class, 'headers']],
            'its name' => [self::class . '::headers'],
        ]);
    }

    public static function headers(): array
    {
        return self::HEADERS;
    }

    /** @dataProvider forms */
    public function testEveryWayToSendAddsThemAndAMessagesOwnWin(Route $route, mixed $headers): void
    {
        [$bunny, $queue] = [new VorpalBunny(self::url($route), options: ['Headers ' => $headers]), $this->queue()];
        self::observer()->bind($queue, 'amq.topic', $queue);

        foreach ([[], ['headers' => ['tenant' => 'south', 'own' => true]]] as $properties) {
            $bunny->publish('', $queue, 'x', $properties);
            $bunny->publishDeferred('', $queue, 'x', $properties);
            (new Dispatcher($bunny, 'amq.topic'))->dispatch($queue, 'x', $properties);
        }
        (new VorpalBunny(self::url($route)))->publish('', $queue, 'from another object on the session');

        $merged = ['tenant' => 'south', 'own' => true] + self::HEADERS;
        self::assertEquals(
            [...array_fill(0, 3, self::HEADERS), ...array_fill(0, 3, $merged), []],
            array_map(Observer::headers(...), self::observer()->drain($queue)),
        );
        self::assertSame(2, $bunny->flush());
    }

    public function testTheCallableIsAskedOnceForEachMessageAndMayPublish(): void
    {
        [$queue, $count] = [$this->queue(), 0];
        $bunny = new VorpalBunny(self::url(), options: ['headers' => function () use (&$bunny, &$count, $queue): array {
            $bunny->publish('', $queue, 'logged');
            return ['n' => ++$count];
        }]);

        $bunny->publishDeferred('', $queue, 'x');
        $bunny->publish('', $queue, 'x');

        $arrived = array_map(Observer::headers(...), self::observer()->drain($queue));
        self::assertSame([[], ['n' => 1], [], ['n' => 2]], $arrived);
    }

    public function testNoneAddsNoTable(): void
    {
        $queue = $this->queue();

        foreach ([null, false, '', [], fn () => []] as $none) {
            (new VorpalBunny(self::url(), options: ['headers' => $none]))->publish('', $queue, 'x');
            self::assertFalse(self::observer()->only($queue)->has('application_headers'));
        }
    }

    public function testABadOptionIsRefusedByTheConstructor(): void
    {
        $with = fn (mixed $headers) => fn () => new VorpalBunny(options: ['headers' => $headers]);

        foreach (['no_such_function', 7, ['tenant: north'], [$this, 'noSuchMethod'], ['a' => $this]] as $wrong) {
            self::assertThrows(\TypeError::class, $with($wrong), "option 'headers'");
        }
        self::assertThrows(\InvalidArgumentException::class, $with(['ratio' => NAN]), "option 'headers'", 'finite');
        $inUrl = fn () => new VorpalBunny('amqp://localhost?headers=x');
        self::assertThrows(\InvalidArgumentException::class, $inUrl, '$options');
    }

    public function testABadResultSendsNothing(): void
    {
        $queue = $this->queue();
        $bad = [
            \DomainException::class => fn () => throw new \DomainException('headers'),
            \TypeError::class => fn () => 'traceparent',
            \InvalidArgumentException::class => fn () => ['tenant: north'],
        ];

        foreach ($bad as $class => $callable) {
            $bunny = new VorpalBunny(self::url(), options: ['headers' => $callable]);
            self::assertThrows($class, fn () => $bunny->publish('', $queue, 'x'), 'headers');
            self::assertThrows($class, fn () => $bunny->publishDeferred('', $queue, 'x'), 'headers');
            self::assertSame(0, $bunny->flush());
        }

        self::assertQueueHolds([], $queue);
    }

    public function testAnObjectThatItsCallableRefersToIsCollectedAndNotBefore(): void
    {
        [$owner, $queue] = [new \stdClass(), $this->queue()];
        $headers = fn () => ['intact' => gc_collect_cycles() >= 0 && isset($owner->bunny)];
        $owner->bunny = new VorpalBunny(self::url(), options: compact('headers'));
        $weak = \WeakReference::create($owner->bunny);
        unset($owner, $headers);

        $weak->get()->publish('', $queue, 'x');
        gc_collect_cycles();

        self::assertNull($weak->get());
        self::assertSame(['intact' => true], Observer::headers(self::observer()->only($queue)));
    }

    public function testAFatalErrorInTheCallableHarmsNeitherTheShutdownNorTheNextRequest(): void
    {
        [$fpm, $queue] = [new Fpm(), $this->queue()];
        $page = $fpm->page(Php::define(['url' => self::url(), 'queue' => $queue]) . <<<'PHP'
            $bunny = new VorpalBunny($url, options: ['headers' => fn () => ['step' => str_repeat('x', $GLOBALS['n'])]]);
            register_shutdown_function(fn () => $bunny->publish('', $queue, 'shutdown ' . $GLOBALS['n'] = 2));
            $bunny->publishDeferred('', $queue, 'deferred ' . $n = 1);
            echo getmypid();
            $bunny->publish('', $queue, 'never ' . $n = 1 << 40);
            PHP);

        self::assertSame($fpm->get($page), $fpm->get($page));

        $steps = array_column(array_map(Observer::headers(...), self::observer()->drain($queue)), 'step');
        self::assertSame(['x', 'xx', 'x', 'xx'], $steps);
    }
}
