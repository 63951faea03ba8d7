<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Publishing;

/** What Reflection tells of classes, as text that is the same for a stub and the class it stands for. */
final class Signatures
{
    /** @param list<class-string> $classes */
    public static function of(array $classes): string
    {
        $lines = [];
        foreach (array_map(fn (string $name) => new \ReflectionClass($name), $classes) as $class) {
            $own = fn (array $members) => array_filter($members, fn ($member) => $member->class === $class->name);
            $lines = [
                ...$lines,
                self::type($class),
                ...array_map(self::method(...), $own($class->getMethods())),
                ...array_map(self::property(...), $own($class->getProperties())),
                ...array_map(strval(...), $own($class->getReflectionConstants())),
            ];
        }
        sort($lines);
        return implode("\n", $lines);
    }

    private static function type(\ReflectionClass $class): string
    {
        $ancestors = class_parents($class->name) + class_implements($class->name);
        sort($ancestors);
        $kind = $class->isInterface() ? 'interface' : 'class';
        return "$class->name $kind" . self::modifiers($class) . ' is ' . implode(', ', $ancestors);
    }

    private static function method(\ReflectionMethod $method): string
    {
        $parameters = implode(', ', array_map(self::parameter(...), $method->getParameters()));
        return "$method->class::$method->name($parameters): {$method->getReturnType()}" . self::modifiers($method);
    }

    private static function parameter(\ReflectionParameter $parameter): string
    {
        $attributes = array_map(fn ($attribute) => "#[{$attribute->getName()}] ", $parameter->getAttributes());
        $default = $parameter->isOptional() ? ' = ' . self::value($parameter->getDefaultValue()) : '';
        return implode($attributes) . "{$parameter->getType()} "
            . ($parameter->isPassedByReference() ? '&' : '') . ($parameter->isVariadic() ? '...' : '')
            . "\$$parameter->name$default";
    }

    private static function property(\ReflectionProperty $property): string
    {
        return "$property->class::\$$property->name: {$property->getType()}" . self::modifiers($property)
            . ($property->hasDefaultValue() ? ' = ' . self::value($property->getDefaultValue()) : '');
    }

    private static function value(mixed $value): string
    {
        return json_encode($value, JSON_PRESERVE_ZERO_FRACTION);
    }

    private static function modifiers(\Reflector $subject): string
    {
        return ' [' . implode(' ', \Reflection::getModifierNames($subject->getModifiers())) . ']';
    }
}
