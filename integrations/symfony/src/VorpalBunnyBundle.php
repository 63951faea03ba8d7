<?php

declare(strict_types=1);

namespace VorpalBunny\Symfony;

use Symfony\Component\DependencyInjection\ContainerBuilder;
use Symfony\Component\DependencyInjection\ContainerInterface;
use Symfony\Component\DependencyInjection\Reference;
use Symfony\Component\HttpKernel\Bundle\Bundle;

/** Registers the vorpal:// transport. It has no configuration of its own. */
final class VorpalBunnyBundle extends Bundle
{
    public function build(ContainerBuilder $container): void
    {
        $container->register(WorkerListener::class)->addTag('kernel.event_subscriber');
        $container->register(TransportFactory::class)
            ->addArgument(new Reference(WorkerListener::class))
            ->addArgument(new Reference('logger', ContainerInterface::NULL_ON_INVALID_REFERENCE))
            ->addTag('messenger.transport_factory')
            ->addTag('kernel.reset', ['method' => 'reset'])
            ->addTag('monolog.logger', ['channel' => 'messenger']);
    }

    public function boot(): void
    {
        require_once __DIR__ . '/../polyfill/load.php';
    }
}
