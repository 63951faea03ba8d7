<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Consuming;

use VorpalBunny\Delivery;

final class DeliveryTest extends ConsumingTestCase
{
    private const BLANK = [
        'body' => '',
        'exchange' => '',
        'routing_key' => '',
        'properties' => [],
        'headers' => [],
        'user_id' => null,
        'redelivered' => false,
        'attempt' => 1,
        'queue' => '',
    ];

    public function testDefaults(): void
    {
        $delivery = new Delivery();
        foreach (self::BLANK as $property => $value) {
            self::assertSame($value, $delivery->$property, $property);
        }
        self::assertNull($delivery->settlement());
    }

    public function testHoldsWhatItIsGiven(): void
    {
        $properties = ['headers' => ['tenant' => 7], 'type' => 'order'];
        $delivery = new Delivery("\xff\0", 'key', 'exchange', $properties, attempt: 3, redelivered: true);

        self::assertSame(["\xff\0", 'key', 'exchange'], [$delivery->body, $delivery->routing_key, $delivery->exchange]);
        self::assertEquals($properties, $delivery->properties);
        self::assertSame([['tenant' => 7], 3, true], [$delivery->headers, $delivery->attempt, $delivery->redelivered]);
    }

    public function testPropertiesAreReadOnly(): void
    {
        $delivery = new Delivery('body', properties: ['headers' => ['a' => 1]]);
        foreach (self::BLANK as $property => $value) {
            self::assertThrows(\Error::class, fn () => $delivery->$property = $value, $property);
        }
        self::assertThrows(\Error::class, fn () => $delivery->headers['a'] = 2, 'headers');
        self::assertSame(['body', ['a' => 1]], [$delivery->body, $delivery->headers]);
    }

    public function testDumpsShowTheMessage(): void
    {
        $received = $this->vb->subscribe($this->queueOf(['slithy toves']))->next(self::PATIENCE);

        self::assertStringContainsString('slithy toves', print_r($received, true));
        self::assertSame('slithy toves', json_decode(json_encode($received))->body);
        self::assertEqualsCanonicalizing(array_keys(self::BLANK), array_keys(get_object_vars($received)));
    }

    public function testJsonGivesArraysAndScalars(): void
    {
        self::assertSame(['a' => ['b' => [1, 2.5, 'é']]], (new Delivery('{"a":{"b":[1,2.5,"é"]}}'))->json());
        self::assertNull((new Delivery('null'))->json());
        self::assertSame('text', (new Delivery('"text"'))->json());
    }

    public function testJsonSkipsAByteOrderMarkAndRoundsNoInteger(): void
    {
        self::assertSame(['a' => 1], (new Delivery("\u{FEFF}{\"a\":1}"))->json());
        self::assertSame(['18446744073709551615'], (new Delivery('[18446744073709551615]'))->json());
    }

    public function testJsonNamesTheEncodingOfABodyThatItCannotRead(): void
    {
        $json = fn ($body, $encoding) => (new Delivery($body, properties: compact('encoding')))->json(...);

        self::assertThrows(\InvalidArgumentException::class, $json(gzencode('{}'), null), 'gzip');
        self::assertThrows(\InvalidArgumentException::class, $json(gzdeflate('{}'), 'deflate'), 'deflate');
        self::assertSame([], $json('{}', 'iso-8859-1')());
    }

    public function testJsonRefusesOtherBodies(): void
    {
        foreach (['', '{"a":', "\"\xff\"", str_repeat('[', 100_000)] as $body) {
            self::assertThrows(\InvalidArgumentException::class, (new Delivery($body))->json(...), 'JSON');
        }
    }

    public function testRecordsItsSettlementWithoutABroker(): void
    {
        [$acked, $requeued, $rejected] = $all = [new Delivery(), new Delivery(), new Delivery()];
        $acked->ack();
        $requeued->reject(requeue: true);
        $rejected->reject(requeue: false);

        self::assertSame(['acked', 'requeued', 'rejected'], array_map(fn ($one) => $one->settlement(), $all));
    }

    /** The broker would close the channel over a tag that is settled twice. */
    public function testASecondSettlementChangesNothing(): void
    {
        $subscription = $this->vb->subscribe($queue = $this->queueOf(['first', 'second']));
        $first = $subscription->next(self::PATIENCE);
        $first->ack();
        $first->ack();
        self::assertThrows(\LogicException::class, fn () => $first->reject(true), 'acked');
        $second = $subscription->next(self::PATIENCE);
        $second->ack();

        self::assertSame(['acked', 'second'], [$first->settlement(), $second->body]);
        self::assertNull($subscription->next(0.2));
        $subscription->close();
        self::assertLeft([], $queue);
    }
}
