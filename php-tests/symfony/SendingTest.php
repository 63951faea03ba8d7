<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Symfony;

use Symfony\Component\Messenger\Bridge\Amqp\Transport\AmqpStamp;
use Symfony\Component\Messenger\Envelope;
use Symfony\Component\Messenger\Exception\InvalidArgumentException;
use Symfony\Component\Messenger\Exception\TransportException;
use Symfony\Component\Messenger\Stamp\DelayStamp;
use Symfony\Component\Messenger\Stamp\TransportMessageIdStamp;
use VorpalBunny\Symfony\Transport;
use VorpalBunny\Symfony\TransportFactory;
use VorpalBunny\Tests\Rig\Fpm;
use VorpalBunny\Tests\Rig\Php;
use VorpalBunny\Tests\Rig\Proxy;
use VorpalBunny\Tests\Rig\Sandbox;
use VorpalBunny\Tests\Tls\Certificates;

/** DSNs, options, topology and dispatching. */
final class SendingTest extends SymfonyTestCase
{
    public static function setUpBeforeClass(): void
    {
        require_once __DIR__ . '/boot.php';
    }

    public static function refusedOptions(): array
    {
        return [
            ['vorpal://h?colour=red', '"colour"'],
            ['vorpal://h?exchange[kind]=topic', '"exchange.kind"'],
            ['vorpal://h?queues[q][binding_key]=k', '"queues.q.binding_key"'],
            ['vorpal://h?queues[q][flags]=10', '"queues.q.flags"'],
            ['vorpal://h?queues[q][arguments][x-max-length]=many', '"queues.q.arguments.x-max-length"'],
            ['vorpal://h?exchange[flags]=34', '"exchange.flags"'],
            ['vorpal://h?exchange[bindings][from][binding_arguments][a]=1', '"exchange.bindings.from.binding_keys"'],
            ['vorpal://h?delay[arguments][x-dead-letter-exchange]=e', '"delay.arguments.x-dead-letter-exchange"'],
            ['vorpal://h?heartbeat=often', '"heartbeat"'],
            ['vorpal://h?auto_setup=perhaps', '"auto_setup"'],
            ['vorpal://h?gateway=amqp://h', '"gateway"'],
            ['vorpals://h?verify=false', '"verify"'],
            ['vorpal://app:hush#hush@h', 'escape'],
            ['vorpal://app:hush/hush@h', 'port'],
        ];
    }

    /** @dataProvider refusedOptions */
    public function testAnOptionThatCannotBeHonouredIsNamed(string $dsn, string $name): void
    {
        $error = self::assertThrows(InvalidArgumentException::class, fn () => self::transport($dsn), $name);

        self::assertStringNotContainsString('hush', $error->getMessage());
    }

    public function testTheQueryBeatsOptionsWhichBeatTheAddressAndTheLoginBeatsBoth(): void
    {
        $user = self::user();
        self::broker()->admin()->addVhost($vhost = self::name('v/host'), $user);
        $options = ['host' => '127.0.0.1', 'vhost' => 'wrong', 'login' => 'wrong', 'password' => 'wrong'];
        $dsn = " Vorpal://$user:" . self::PASSWORD . '@wrong.invalid:5672/wrong/jobs?user=x&vhost=' . urlencode($vhost);

        self::transport("$dsn\r\n", $options)->send(new Envelope(new Job('one')));

        self::assertSame(1, (new \VorpalBunny('localhost', 5672, $user, self::PASSWORD, $vhost))->purgeQueue('jobs'));
    }

    public function testEveryConnectionOptionOfSymfonysIsTakenAndADeadHostIsPassedOver(): void
    {
        $query = 'persistent=true&heartbeat=0&read_timeout=0&write_timeout=0.5&connect_timeout=0.05&rpc_timeout=1'
            . '&confirm_timeout=5&channel_max=16&frame_max=4096&cacert=/none&verify=false&sasl_method=0&retry=1'
            . '&connection_name=shop&delay[daily_delay_queues]=true&delay[arguments][x-queue-type]=quorum';
        $deadPort = Sandbox::freePort();
        $transport = self::transport("vorpal://127.0.0.1:$deadPort,localhost/%2f/$this->queue?$query");

        $id = $transport->send(new Envelope(new Job('one')))->last(TransportMessageIdStamp::class)->getId();

        self::assertSame($id, self::observer()->only($this->queue)->get('message_id'));
    }

    public function testVorpalsIsTls(): void
    {
        ['certfile' => $certificate, 'keyfile' => $key] = Certificates::identity('good');
        $port = Sandbox::freePort();
        $options = "[{certfile, \"$certificate\"}, {keyfile, \"$key\"}, {verify, verify_none}]";
        self::broker()->evaluate("application:ensure_all_started(ssl), rabbit_networking:start_ssl_listener("
            . "{\"127.0.0.1\", $port}, $options, 1)");
        $send = fn (string $authority) => self::transport(
            "vorpals://localhost:$port/%2f/$this->queue",
            ['cacert' => Certificates::of($authority), 'verify' => true],
        )->send(new Envelope(new Job($authority)));

        $send('ca');

        self::assertThrows(TransportException::class, fn () => $send('other-ca'), 'certificate');
        self::assertQueueHolds(['ca'], $this->queue);
    }

    public function testAnUnroutableMessageThrowsUnlessTheOptionSaysToDropIt(): void
    {
        $dsn = "vorpal://localhost/%2f/$this->queue?exchange[type]=direct";
        $send = fn (string $dsn, int $flags = 0)
            => self::transport($dsn)->send(new Envelope(new Job('lost'), [new AmqpStamp('nowhere', $flags)]));

        self::assertThrows(TransportException::class, fn () => $send($dsn), 'nowhere');
        $send("$dsn&mandatory=false");
        self::assertThrows(TransportException::class, fn () => $send("$dsn&mandatory=false", AMQP_MANDATORY));
        self::assertQueueHolds([], $this->queue);
    }

    public function testARefusalAndAnOutageAreTransportExceptions(): void
    {
        $arguments = ['x-max-length' => '0', 'x-overflow' => 'reject-publish'];
        $queues = [$this->queue => compact('arguments')];
        $full = self::transport("vorpal://localhost/%2f/$this->queue", compact('queues'));
        $away = self::transport('vorpal://127.0.0.1:' . Sandbox::freePort() . '?call_timeout=0.2');

        self::assertThrows(TransportException::class, fn () => $full->send(new Envelope(new Job('one'))));
        self::assertThrows(TransportException::class, fn () => $away->send(new Envelope(new Job('one'))));
        self::assertThrows(TransportException::class, $away->getMessageCount(...));
    }

    public function testADeletedQueueIsDeclaredAgain(): void
    {
        $transport = self::transport("vorpal://localhost/%2f/$this->queue");
        $transport->send(new Envelope(new Job('one')));
        self::observer()->deleteQueue($this->queue);

        $transport->send(new Envelope(new Job('two')));

        self::assertQueueHolds(['two'], $this->queue);
    }

    public function testTheDefaultExchangeAndExchangeBindings(): void
    {
        self::observer()->declareExchange($source = self::name('source'));
        $bindings = ['bindings' => [$source => ['binding_keys' => [7]]]];
        self::transport("vorpal://localhost/%2f/$this->queue", ['exchange' => $bindings])->setup();
        $exchange = ['name' => '', 'default_publish_routing_key' => $this->queue];

        self::observer()->publish('7', ['bound'], $source);
        self::transport("vorpal://localhost/%2f/$this->queue", compact('exchange'))
            ->send(new Envelope(new Job('direct')));

        self::assertQueueHolds(['bound', 'direct'], $this->queue);
    }

    public function testDelaysWithJitterShareTheirQueuesAndGoThroughTheGateway(): void
    {
        $gateway = 'http://127.0.0.1:' . self::gateway()->port;
        $deadPort = Sandbox::freePort();
        $transport = self::transport("vorpal://127.0.0.1:$deadPort/%2f/$this->queue?gateway=$gateway");
        $transport->send(new Envelope(new Job('first'), [new DelayStamp(1000)]));
        [$queues, $start] = [self::broker()->admin()->queues(), microtime(true)];

        foreach (range(901, 930) as $milliseconds) {
            $transport->send(new Envelope(new Job('job'), [new DelayStamp($milliseconds)]));
        }

        self::assertSame([], array_diff(self::broker()->admin()->queues(), $queues));
        self::observer()->waitForCount($this->queue, 31);
        self::assertGreaterThan(0.9, microtime(true) - $start);
    }

    public function testWithoutAutoSetupOnlyTheCommandDeclares(): void
    {
        $app = $this->app(['dsn' => $this->dsn('?auto_setup=false')]);
        self::assertThrows(\RuntimeException::class, fn () => $app->dispatch(['early']), 'TransportException');

        $app->run('messenger:setup-transports');
        $app->dispatch(self::jobs(3));
        $stats = $app->start('messenger:stats');
        $stats->wait();

        self::assertMatchesRegularExpression('/async +3/', $stats->output() . $stats->errors());
    }

    public function testAWarmRequestCostsOneRoundTrip(): void
    {
        $proxy = new Proxy(5672);
        $app = $this->app(['dsn' => $this->dsn(port: $proxy->port)]);
        $fpm = new Fpm();
        $page = $fpm->page(Php::define(['boot' => __DIR__ . '/boot.php', 'directory' => $app->directory]) . <<<'PHP'
            require $boot;
            (new VorpalBunny\Tests\Symfony\Kernel($directory))->bus()->dispatch(new VorpalBunny\Tests\Symfony\Job('a'));
            PHP);
        $fpm->get($page);
        $proxy->turns();

        $fpm->get($page);
        $fpm->get($page);

        self::assertSame([Proxy::UP, Proxy::DOWN, Proxy::UP, Proxy::DOWN], array_column($proxy->turns(), 0));
        self::assertSame([1, 3], [$proxy->accepted(), self::observer()->count($this->queue)]);
    }

    private static function transport(string $dsn, array $options = []): Transport
    {
        $factory = new TransportFactory();
        self::assertTrue($factory->supports($dsn, $options));
        return $factory->createTransport($dsn, $options, new PlainSerializer());
    }
}
