<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Consuming;

use PhpAmqpLib\Channel\AMQPChannel;
use PhpAmqpLib\Message\AMQPMessage;
use PhpAmqpLib\Wire\AMQPArray;
use PhpAmqpLib\Wire\AMQPDecimal;
use PhpAmqpLib\Wire\AMQPTable;

/** Messages from another client, with what our own publish() never sends. */
final class ForeignMessageTest extends ConsumingTestCase
{
    public function testEveryFieldTypeIsReadable(): void
    {
        $this->consume($this->queueOf([self::everyFieldType()]), limit: 1);
        $headers = $this->handled[0]->headers;

        self::assertSame(1_300_000_000, $headers['timestamp']->getTimestamp());
        $fractions = ['float' => 1.5, 'double' => 0.1, 'decimal' => 123.45];
        foreach (array_diff_key(self::scalars(), ['timestamp' => 0]) as $name => [$value]) {
            self::assertSame($fractions[$name] ?? $value, $headers[$name], $name);
        }
        self::assertSame([1, ['x', ['deep' => true]], []], $headers['array']);
        self::assertSame([-128, 65_535], [$headers['table']['int8'], $headers['table']['uint16']]);
        self::assertSame([7 => 'a'], $headers['numbered']);
    }

    public function testNamesAndIdsNeedNotBeUtf8(): void
    {
        self::observer()->bind($queue = $this->queueOf([]), 'amq.fanout');
        self::observer()->publish("key\xff", [self::notUtf8()], 'amq.fanout');

        $this->consume($queue, self::throwing(new \RuntimeException()), limit: 2);

        self::assertSame(["key\xff", "key\xff"], $this->handled('routing_key'));
        foreach ($this->handled as $delivery) {
            self::assertSame("\xff\xfe\0id", $delivery->properties['correlation_id']);
            self::assertSame("value\xc3", $delivery->headers["name\xff"]);
        }
    }

    public static function messages(): array
    {
        return [
            'every field type' => [self::everyFieldType(...)],
            'not UTF-8' => [self::notUtf8(...)],
            'no properties' => [fn () => new AMQPMessage('', ['delivery_mode' => 2])],
            'nested past our own limit' => [self::deeplyNested(...)],
        ];
    }

    /** @dataProvider messages */
    public function testSurvivesRetryAndReplayUnchanged(callable $make): void
    {
        $original = self::observer()->only($this->queueOf([$make()]));
        $queue = $this->queueOf([$make()]);

        self::assertSame(2, $this->consume($queue, self::throwing(new \RuntimeException()), limit: 2));
        self::assertSame(1, $this->vb->replayDeadLetters($queue));

        self::assertSame(self::onTheWire($original), self::onTheWire(self::observer()->only($queue)));
    }

    public function testWhatIsReadCanBePublishedAgain(): void
    {
        $queue = $this->queueOf([self::everyFieldType(), self::notUtf8()]);

        $this->consume($queue, fn ($job) => $this->vb->publish('', $queue, $job->body, $job->properties), limit: 4);

        self::assertSame([], $this->reported);
        self::assertEquals($this->handled[0]->headers, $this->handled[2]->headers);
        self::assertSame($this->handled[1]->headers, $this->handled[3]->headers);
    }

    public function testTheBrokersOwnDeathRecordIsReadableAndSurvives(): void
    {
        $queue = $this->queueOf([]);
        $first = $this->queueOf(['job'], ['x-dead-letter-exchange' => '', 'x-dead-letter-routing-key' => $queue]);
        self::observer()->onChannel(fn (AMQPChannel $channel) => $channel->basic_get($first)->reject(false));

        $this->consume($queue, self::throwing(new \LogicException()), limit: 1);
        $this->vb->replayDeadLetters($queue);
        $this->consume($queue, self::throwing(new \RuntimeException()), limit: 2);

        $death = $this->handled[0]->headers['x-death'][0];
        self::assertSame([$first, 'rejected', 1], [$death['queue'], $death['reason'], $death['count']]);
        self::assertEqualsWithDelta(time(), $death['time']->getTimestamp(), 60);
        self::assertEquals([$death], $this->handled[1]->headers['x-death']);
        self::assertSame([1, 1, 2], $this->handled('attempt'));
    }

    /** @return array<string, array{mixed, int}> A value and its wire type. */
    private static function scalars(): array
    {
        return [
            'int8' => [-128, AMQPTable::T_INT_SHORTSHORT],
            'uint8' => [255, AMQPTable::T_INT_SHORTSHORT_U],
            'int16' => [-32_768, AMQPTable::T_INT_SHORT],
            'uint16' => [65_535, AMQPTable::T_INT_SHORT_U],
            'int32' => [-2_147_483_648, AMQPTable::T_INT_LONG],
            'uint32' => [4_294_967_295, AMQPTable::T_INT_LONG_U],
            'int64' => [PHP_INT_MAX, AMQPTable::T_INT_LONGLONG],
            'small int64' => [1, AMQPTable::T_INT_LONGLONG],
            'float' => [0x3FC0_0000, AMQPTable::T_INT_LONG],
            'double' => [0x3FB9_9999_9999_999A, AMQPTable::T_INT_LONGLONG],
            'decimal' => [new AMQPDecimal(12_345, 2), AMQPTable::T_DECIMAL],
            'timestamp' => [1_300_000_000, AMQPTable::T_TIMESTAMP],
            'bool' => [true, AMQPTable::T_BOOL],
            'void' => [null, AMQPTable::T_VOID],
            'string' => ['é', AMQPTable::T_STRING_LONG],
            'bytes' => ["\0\xff", AMQPTable::T_BYTES],
        ];
    }

    private static function everyFieldType(): AMQPMessage
    {
        $headers = new AMQPTable();
        foreach (self::scalars() as $name => [$value, $type]) {
            $headers->set($name, $value, $type);
        }
        $headers->set('table', clone $headers);
        $headers->set('array', new AMQPArray([1, ['x', ['deep' => true]], []]));
        $headers->set('empty table', new AMQPTable());
        $headers->set('numbered', new AMQPTable([7 => 'a']));
        $properties = [
            'application_headers' => $headers,
            'content_type' => 'application/x-tove',
            'content_encoding' => 'identity',
            'delivery_mode' => 2,
            'priority' => 3,
            'reply_to' => 'answers',
            'timestamp' => 1,
            'cluster_id' => 'old',
        ];
        // php-amqplib cannot write floating-point fields, so their bits go as integers and are relabelled.
        return new class ("\0body\xff", $properties) extends AMQPMessage {
            public function serialize_properties(): string // phpcs:ignore PSR1.Methods.CamelCapsMethodName
            {
                return strtr(parent::serialize_properties(), ['floatI' => 'floatf', 'doublel' => 'doubled']);
            }
        };
    }

    private static function notUtf8(): AMQPMessage
    {
        $names = ['correlation_id', 'message_id', 'type', 'app_id', 'reply_to'];
        return new AMQPMessage('body', array_fill_keys($names, "\xff\xfe\0id") + [
            'application_headers' => new AMQPTable(["name\xff" => "value\xc3", 'inner' => ["\x80" => 1]]),
            'delivery_mode' => 2,
        ]);
    }

    private static function deeplyNested(): AMQPMessage
    {
        $headers = array_reduce(range(1, 100), fn (array $inner) => ['in' => $inner], ['core' => 1]);
        return new AMQPMessage('body', ['application_headers' => new AMQPTable($headers), 'delivery_mode' => 2]);
    }

    /** Body, properties and each header's wire type and value, less the x- headers that the journey adds. */
    private static function onTheWire(AMQPMessage $message): array
    {
        $properties = $message->get_properties();
        $headers = array_map(serialize(...), iterator_to_array($properties['application_headers'] ?? []));
        unset($properties['application_headers']);
        ksort($headers);
        $isOwn = fn (string $name) => !str_starts_with($name, 'x-');
        return [$message->getBody(), $properties, array_filter($headers, $isOwn, ARRAY_FILTER_USE_KEY)];
    }
}
