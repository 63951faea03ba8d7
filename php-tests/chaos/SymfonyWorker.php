<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

use Random\Randomizer;
use Symfony\Bundle\FrameworkBundle\Console\Application;
use Symfony\Component\Console\Input\StringInput;
use Symfony\Component\Messenger\Exception\TransportException;
use VorpalBunny\Tests\Rig\Sandbox;
use VorpalBunny\Tests\Symfony\App;
use VorpalBunny\Tests\Symfony\Kernel;
use VorpalBunny\Tests\Symfony\PlainSerializer;

/** messenger:consume on a quorum queue, with its default flags. The failure transport's queue is the dead queue. */
final class SymfonyWorker extends Worker
{
    public function declare(): void
    {
        $transport = fn (string $queue) => [
            'dsn' => '%env(ADDRESS)%',
            'serializer' => PlainSerializer::class,
            'options' => [
                'exchange' => ['name' => $queue],
                'queues' => [$queue => ['arguments' => ['x-queue-type' => 'quorum']]],
            ],
            'retry_strategy' => ['delay' => 200],
        ];
        $transports = ['async' => $transport($this->queue), 'failed' => $transport("$this->queue.dead")];
        $services = [SymfonyMiddleware::class => ['public' => true]];
        $buses = ['bus' => ['default_middleware' => 'allow_no_handlers', 'middleware' => [SymfonyMiddleware::class]]];
        $messenger = ['failure_transport' => 'failed'] + compact('transports', 'buses');
        $this->exportAddress();
        (new App($messenger, $services, $this->directory()))->run('messenger:setup-transports');
    }

    public function run(Handler $handler, Randomizer $random): void
    {
        require_once dirname(__DIR__) . '/symfony/boot.php';
        $this->exportAddress();
        $kernel = new Kernel($this->directory());
        $kernel->boot();
        $kernel->getContainer()->get(SymfonyMiddleware::class)->handler = $handler;
        $console = new Application($kernel);
        $console->setCatchExceptions(false);
        try {
            $console->run(new StringInput('messenger:consume async'));
        } catch (TransportException $error) {
            throw $error->getPrevious();
        }
    }

    private function exportAddress(): void
    {
        putenv('ADDRESS=' . str_replace('amqp://', 'vorpal://', $this->address));
    }

    private function directory(): string
    {
        return Sandbox::directory($this->queue);
    }
}
