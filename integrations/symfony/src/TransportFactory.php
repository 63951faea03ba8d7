<?php

declare(strict_types=1);

namespace VorpalBunny\Symfony;

use Psr\Log\LoggerInterface;
use Symfony\Component\Messenger\Exception\InvalidArgumentException;
use Symfony\Component\Messenger\Transport\CloseableTransportInterface;
use Symfony\Component\Messenger\Transport\Serialization\SerializerInterface;
use Symfony\Component\Messenger\Transport\TransportFactoryInterface;

/**
 * Makes the transports for vorpal:// and vorpals://.
 *
 * @implements TransportFactoryInterface<Transport>
 */
final class TransportFactory implements TransportFactoryInterface
{
    /** @var \WeakMap<Transport, true> */
    private \WeakMap $transports;

    /** @param WorkerListener $worker It has to be subscribed to the workers' event dispatcher, as the bundle does. */
    public function __construct(
        private readonly WorkerListener $worker = new WorkerListener(),
        private readonly ?LoggerInterface $logger = null,
    ) {
        require_once __DIR__ . '/../polyfill/load.php';
        $this->transports = new \WeakMap();
    }

    public function supports(#[\SensitiveParameter] string $dsn, #[\SensitiveParameter] array $options): bool
    {
        return preg_match('~^\s*vorpals?://~i', $dsn) === 1;
    }

    public function createTransport(
        #[\SensitiveParameter] string $dsn,
        #[\SensitiveParameter] array $options,
        SerializerInterface $serializer,
    ): Transport {
        $name = (string) ($options['transport_name'] ?? '');
        unset($options['transport_name']);
        try {
            $settings = new Settings(Dsn::options($dsn, $options));
        } catch (\InvalidArgumentException $error) {
            throw new InvalidArgumentException("The transport \"$name\": {$error->getMessage()}", 0, $error);
        }
        $arguments = [$name, $settings, $serializer, $this->worker, new Log($name, $this->logger)];
        $transport = interface_exists(CloseableTransportInterface::class)
            ? new CloseableTransport(...$arguments)
            : new Transport(...$arguments);
        $this->transports[$transport] = true;
        return $transport;
    }

    /** Symfony calls this after each request or job in a long-running process. Only a worker may go on consuming. */
    public function reset(): void
    {
        foreach ($this->transports as $transport => $_) {
            $this->worker->isRunning() ? $transport->releaseListed() : $transport->close();
        }
    }
}
