<?php

// Publishes on both routes to a throwaway broker, and reads the messages back with another client.
// `make demo` runs it in scripts/sandbox, which ends whatever it starts.

declare(strict_types=1);

use VorpalBunny\Tests\Rig\{Broker, Gateway, Observer, Php};

require __DIR__ . '/../php-tests/autoload.php';

$publish = <<<'PHP'
    $vb = new VorpalBunny('localhost');
    $vb->publish('test_exchange', 'test', 'Hello World!');
    PHP;

// A new process each time, because a process keeps the route that it first found.
$demonstrate = function (Observer $observer) use ($publish): void {
    [$session] = Php::evaluate("$publish return VorpalBunny::sessions();");
    echo preg_replace('/^/m', '    ', $publish), "\n\n";
    echo "  Confirmed over $session[transport] at $session[url]\n";
    echo "  The queue 'test' held: {$observer->only('test')->getBody()}\n\n";
};

echo "Starting a throwaway RabbitMQ in a private network...\n\n";
$broker = (new Broker())->start();
$bunny = new VorpalBunny($broker->url());
$bunny->declareExchange('test_exchange');
$bunny->declareQueue('test');
$bunny->bindQueue('test', 'test_exchange', 'test');

echo "1. With only the broker running:\n\n";
$demonstrate(new Observer());

echo "2. The same two lines, with vorpal-bunny-gateway running too:\n\n";
$gateway = new Gateway(port: 15670);
$demonstrate(new Observer());

echo "Done. The broker, the gateway and their files are removed.\n";
