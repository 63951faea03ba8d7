<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Released;

use PhpAmqpLib\Wire\{AMQPAbstractCollection, AMQPArray, AMQPTable};

/** AMQP tables as JSON can hold them, with their wire types: each value is a pair such as ["l", 10]. */
final class TypedTable
{
    public static function export(AMQPAbstractCollection $collection): array
    {
        $pairs = [];
        foreach ($collection as $key => [$type, $value]) {
            $value = $value instanceof AMQPAbstractCollection ? self::export($value) : $value;
            $pairs[$key] = [AMQPTable::getSymbolForDataType($type), $value];
        }
        return $pairs;
    }

    public static function import(array $pairs): AMQPTable
    {
        $table = new AMQPTable();
        array_walk($pairs, fn (array $pair, string $key) => $table->set($key, ...self::valueAndType(...$pair)));
        return $table;
    }

    private static function valueAndType(string $symbol, mixed $value): array
    {
        if ($symbol === 'A') {
            $list = new AMQPArray();
            array_walk($value, fn (array $pair) => $list->push(...self::valueAndType(...$pair)));
        }
        return [$list ?? ($symbol === 'F' ? self::import($value) : $value), AMQPTable::getDataTypeForSymbol($symbol)];
    }
}
