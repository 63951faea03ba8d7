<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Symfony;

use Symfony\Bundle\FrameworkBundle\FrameworkBundle;
use Symfony\Component\Config\Loader\LoaderInterface;
use Symfony\Component\Messenger\MessageBusInterface;
use VorpalBunny\Symfony\VorpalBunnyBundle;

/** An application whose whole configuration is the config.yaml in its directory. */
final class Kernel extends \Symfony\Component\HttpKernel\Kernel
{
    public function __construct(private readonly string $directory)
    {
        parent::__construct('prod', false);
    }

    public function registerBundles(): iterable
    {
        return [new FrameworkBundle(), new VorpalBunnyBundle()];
    }

    public function registerContainerConfiguration(LoaderInterface $loader): void
    {
        $loader->load("$this->directory/config.yaml");
    }

    public function getProjectDir(): string
    {
        return $this->directory;
    }

    public function bus(): MessageBusInterface
    {
        $this->boot();
        return $this->getContainer()->get('messenger.default_bus');
    }
}
