<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Receiving;

use VorpalBunny\DeadLetter;
use VorpalBunny\NackException;
use VorpalBunny\RefusedException;
use VorpalBunny\UnavailableException;
use VorpalBunny\Tests\Rig\Memory;
use VorpalBunny\Tests\Rig\Proxy;
use VorpalBunny\Tests\Rig\Size;
use VorpalBunny\Tests\Consuming\ConsumingTestCase;

final class DeadLettersTest extends ConsumingTestCase
{
    public function testALetterSaysWhenWhereAndWhyItFailed(): void
    {
        [$error, $before] = [new \RuntimeException('no database'), new \DateTimeImmutable('-1 second')];
        $this->consume($queue = $this->queueOf(['job']), self::throwing($error), limit: 2);

        [$letter] = [...$this->vb->deadLetters($queue)];

        self::assertSame(
            [2, \RuntimeException::class, 'no database', __FILE__ . ":{$error->getLine()}", gethostname()],
            [$letter->attempts, $letter->exception, $letter->error, $letter->location, $letter->host],
        );
        self::assertTrue($letter->failed_at > $before && $letter->failed_at <= new \DateTimeImmutable());
        $delivery = $letter->delivery;
        self::assertSame(['job', $queue, 2], [$delivery->body, $delivery->routing_key, $delivery->attempt]);
        self::assertSame(2, $this->vb->subscribe("$queue.dead")->next(self::PATIENCE)->attempt);
    }

    public function testEachIsReplayedDiscardedOrLeftInItsPlace(): void
    {
        $queue = $this->deadLettersOf(self::numbers(1, 90));

        foreach ($this->vb->deadLetters($queue) as $position => $letter) {
            self::assertSame($position + 1, $number = (int) $letter->delivery->body);
            $number % 3 === 1 && $letter->replay();
            $number % 3 === 2 && $letter->discard();
        }

        self::assertEquals(range(3, 90, 3), $this->listed($queue));
        $this->consume($queue, limit: 30);
        self::assertEquals(range(1, 88, 3), $this->handled('body'));
        self::assertSame(array_fill(0, 30, 1), $this->handled('attempt'));
    }

    public function testReadingThemAgainAndAgainKeepsAllInOrderUnderADeliveryLimit(): void
    {
        $queue = $this->deadLettersOf($bodies = self::numbers(1, self::shuffles() ? 10 : 40));
        self::broker()->admin()->setPolicy("$queue.dead", ['delivery-limit' => 5]);

        foreach (range(1, 8) as $ignored) {
            foreach ($this->vb->deadLetters($queue) as $first) {
                break;
            }
            self::assertSame([$bodies, 1], [$this->listed($queue), $first->attempts]);
        }
    }

    public function testOneThatArrivesMeanwhileIsLeftForTheNextTime(): void
    {
        $seen = 0;
        foreach ($this->vb->deadLetters($queue = $this->deadLettersOf(['a', 'b'])) as $ignored) {
            self::observer()->publish("$queue.dead", ['late ' . ++$seen]);
        }

        self::assertSame(['a', 'b', 'late 1', 'late 2'], $this->listed($queue));
    }

    public function testALetterCanStillBeActedOnAfterTheLoop(): void
    {
        [, $second, $third] = [...$this->vb->deadLetters($queue = $this->deadLettersOf(['a', 'b', 'c']))];
        [, $stale] = [...$this->vb->deadLetters($queue)];

        $second->replay();
        $second->replay();
        $third->discard();

        self::assertThrows(\LogicException::class, $third->replay(...), 'already');
        self::assertThrows(RefusedException::class, $stale->replay(...), 'no longer');
        self::assertLeft(['b'], $queue);
        self::assertDead(['a'], $queue);
    }

    public function testARefusedReplayLeavesTheLetter(): void
    {
        $queue = $this->queueOf([], ['x-max-length' => 0, 'x-overflow' => 'reject-publish']);
        self::observer()->declareQueue("$queue.dead");
        self::observer()->publish("$queue.dead", ['foreign']);

        foreach ($this->vb->deadLetters($queue) as $letter) {
            self::assertSame([0, null, null], [$letter->attempts, $letter->error, $letter->failed_at]);
            self::assertThrows(NackException::class, $letter->replay(...));
        }

        self::assertDead(['foreign'], $queue);
    }

    public function testALostConnectionEndsTheListingWithAnError(): void
    {
        [$queue, $proxy] = [$this->deadLettersOf(self::numbers(1, 20)), new Proxy(self::broker()->port)];

        self::logOf(fn () => self::assertThrows(UnavailableException::class, function () use ($queue, $proxy): void {
            foreach ((new \VorpalBunny(self::url(via: $proxy)))->deadLetters($queue) as $ignored) {
                $proxy->now(Proxy::RESET);
            }
        }, 'could not all be read'));

        self::assertDead(self::numbers(1, 20), $queue);
    }

    public function testManyAreReadInConstantMemoryAndStayInOrder(): void
    {
        [$queue, $total] = [$this->deadLettersOf(['first']), Size::of(15_000, 100_000)];

        $marks = Memory::marks(<<<'PHP'
            $vb = new VorpalBunny($url, call_timeout: 60);
            for ($number = 1; $number < $total; $number++) {
                $vb->publishDeferred('', "$queue.dead", str_pad("$number", 1000));
            }
            $vb->flush();
            foreach (range(1, $passes) as $pass) {
                foreach ($vb->deadLetters($queue) as $position => $letter) {
                    $position === (int) $letter->delivery->body or throw new Exception("Out of order at $position");
                    $position % 3000 || $mark();
                }
                $position === $total - 1 or throw new Exception("Ended at $position");
            }
            PHP, ['url' => self::url()] + compact('queue', 'total') + ['passes' => self::shuffles() ? 1 : 2]);

        self::assertLessThan(6 << 20, max($marks) - $marks[0]);
    }

    public function testALetterThatIsReleasedIsListedOnce(): void
    {
        foreach ($this->vb->deadLetters($queue = $this->deadLettersOf(['a', 'b', 'c'])) as $letter) {
            $seen[] = $letter->delivery->body;
            $letter->delivery->release();
        }

        self::assertSame([['a', 'b', 'c'], ['a', 'b', 'c']], [$seen, $this->listed($queue)]);
    }

    /** RabbitMQ 3 takes back more than 32 messages of one consumer in no particular order. */
    private static function shuffles(): bool
    {
        return str_starts_with(self::broker()->evaluate('rabbit_misc:version()'), '"3.');
    }

    private function deadLettersOf(array $bodies): string
    {
        $this->consume($queue = $this->queueOf($bodies), self::throwing(new \LogicException()), limit: count($bodies));
        $this->handled = [];
        return $queue;
    }

    private function listed(string $queue): array
    {
        return array_map(fn (DeadLetter $letter) => $letter->delivery->body, [...$this->vb->deadLetters($queue)]);
    }
}
