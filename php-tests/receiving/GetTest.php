<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Receiving;

use VorpalBunny\RefusedException;
use VorpalBunny\UnavailableException;
use VorpalBunny\Tests\Rig\Fpm;
use VorpalBunny\Tests\Rig\Php;
use VorpalBunny\Tests\Rig\Proxy;
use VorpalBunny\Tests\Consuming\ConsumingTestCase;

final class GetTest extends ConsumingTestCase
{
    /** @dataProvider queueTypes */
    public function testItTakesOneAtATimeAndNullMeansEmpty(array $type): void
    {
        $queue = $this->queueOf(['a', 'b'], $type);

        $first = $this->vb->get($queue);
        self::assertSame(['a', $queue, 1], [$first->body, $first->queue, self::observer()->count($queue)]);
        self::assertThrows(RefusedException::class, fn () => $this->vb->get('typo'), 'typo');
        $first->ack();
        $this->vb->get($queue)->ack();

        self::assertSame(['acked', null], [$first->settlement(), $this->vb->get($queue)]);
    }

    public function testAnOutageThrowsAndALostConnectionIsReplaced(): void
    {
        [$proxy, $queue] = [new Proxy(self::broker()->port), $this->queue()];
        $this->vb = new \VorpalBunny(self::url(via: $proxy));
        self::assertNull($this->vb->get($queue));
        $proxy->now(Proxy::RESET);
        self::assertNull($this->vb->get($queue));

        unset($proxy);

        self::assertThrows(UnavailableException::class, fn () => $this->vb->get($queue));
    }

    public function testAStreamIsRefused(): void
    {
        $this->vb = new \VorpalBunny(self::url(user: self::user()));
        $stream = $this->queue(['x-queue-type' => 'stream']);

        self::assertThrows(RefusedException::class, fn () => $this->vb->get($stream), 'stream');
    }

    public function testTheConnectionOutlivesTheRequestAndAnUnsettledMessageDoesNot(): void
    {
        [$fpm, $proxy, $queue] = [new Fpm(), new Proxy(self::broker()->port), $this->queueOf(['a', 'b', 'c'])];
        $get = Php::define(['url' => self::url(via: $proxy), 'queue' => $queue])
            . '$job = (new VorpalBunny($url))->get($queue); echo $job->body;';
        $acking = $fpm->page("$get \$job->ack();");

        self::assertSame(['a', 'b', 'c'], [$fpm->get($acking), $fpm->get($acking), $fpm->get($fpm->page($get))]);

        self::assertSame(1, $proxy->accepted());
        self::assertLeft(['c'], $queue);
    }

    public function testEachObjectsDelayPrefixIsUsed(): void
    {
        [$queue, $prefix] = [$this->queueOf(['a', 'b']), self::name('later')];
        $this->vb->get($queue)->ack();

        (new \VorpalBunny(self::url(), options: ['delay_prefix' => $prefix]))->get($queue)->retry(0.01);

        self::assertLeft(['b'], $queue);
        self::assertNotNull($this->vb->inspectQueue("$prefix.queue.$queue"));
    }
}
