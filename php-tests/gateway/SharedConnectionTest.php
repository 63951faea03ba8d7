<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Gateway;

use VorpalBunny;
use VorpalBunny\Tests\Rig\{Broker, Fpm, Gateway, Memory, Php, Proxy, Wait};

/** A whole server's workers on one broker connection. */
final class SharedConnectionTest extends GatewayTestCase
{
    public function test64WorkersShareOneConnection(): void
    {
        [$gateway, $fpm, $user, $queue] = [new Gateway(), new Fpm(64), self::user(), $this->queue()];

        $workers = self::load($fpm, $gateway->url($user, self::PASSWORD), $queue, 1500);

        self::assertGreaterThan(32, count(array_unique($workers)));
        self::assertCount(1, self::broker()->admin()->connections($user));
        self::assertEqualsCanonicalizing(range(0, 1499), self::observer()->bodies($queue));
    }

    public function testAWorkerThatSendsOnlyBadMessagesHarmsNoOther(): void
    {
        [$gateway, $fpm, $user, $queue] = [new Gateway(), new Fpm(63), self::user(), $this->queue()];
        self::broker()->admin()->permit($user, write: '^(amq\.default|no-such)$');
        $url = $gateway->url($user, self::PASSWORD);
        $bad = Php::start(<<<'PHP'
            $bunny = new VorpalBunny($url, call_timeout: 30);
            $messages = [['no-such', '', 'x'], ['amq.topic', '', 'x'], ['', $queue, 'x', ['user_id' => 'other']]];
            $messages = [...$messages, ...$messages, ...$messages, ['', $queue, str_repeat('x', $tooLarge)]];
            while (true) {
                foreach ($messages as $message) {
                    try { $bunny->publish(...$message); exit; } catch (VorpalBunny\RefusedException) {}
                }
                echo '.';
            }
            PHP, ['tooLarge' => Broker::MAX_MESSAGE_SIZE + 1] + compact('url', 'queue'));

        for ($sent = 0; $bad->isRunning() && (strlen($bad->output()) < 3 || $sent < 1500); $sent += 500) {
            self::load($fpm, $url, $queue, 500);
            self::assertEqualsCanonicalizing(range(0, 499), self::observer()->bodies($queue));
        }

        self::assertTrue($bad->isRunning(), $bad->describe());
    }

    public function testABatchOfBadMessagesHoldsUpNoOtherWorker(): void
    {
        [$toBroker, $queue] = [new Proxy(5672), $this->queue()];
        $gateway = new Gateway("amqp://127.0.0.1:$toBroker->port");
        $toBroker->delay(Proxy::DOWN, 0.005);
        $toBroker->at(Proxy::UP, 'no-such', Proxy::HOLD);
        $bad = Php::start(<<<'PHP'
            array_map(fn () => (new VorpalBunny($url))->publishDeferred('no-such', '', 'x'), range(1, 2500));
            PHP, ['url' => $gateway->url()]);
        Wait::until($toBroker->triggered(...), 'the batch');
        $toBroker->release();

        (new VorpalBunny($gateway->url()))->publish('', $queue, 'innocent');

        self::assertTrue($bad->isRunning());
        self::assertQueueHolds(['innocent'], $queue);
        $gateway->stop(SIGKILL);
    }

    public function testDeclaringATransientQueueHoldsUpNoPublisherBehindASlowQueue(): void
    {
        [$gateway, $slow, $healthy] = [new Gateway(), $this->queue(['x-queue-type' => 'quorum']), $this->queue()];
        [$waiting, $declaring] = [self::session($gateway), self::session($gateway)];
        array_map($waiting->publish(...), [$slow, $slow, $slow]);
        $declare = ['queue.declare', [0, $this->queueName(), false, false, false, false, false, new \stdClass()]];

        self::broker()->evaluate("sys:suspend('%2F_$slow')");
        try {
            $waiting->send(RpcClient::publishRequest($slow, 'x'));
            usleep(200_000);
            $declaring->send(RpcClient::request('call', $declare));
            (new VorpalBunny($gateway->url()))->publish('', $healthy, 'not held up');
        } finally {
            self::broker()->evaluate("sys:resume('%2F_$slow')");
        }

        self::assertConfirmed($waiting->response()->json());
        self::assertSame('queue.declare_ok', $declaring->response()->json()['result']['method']);
        self::assertQueueHolds(['not held up'], $healthy);
    }

    public function testRestartingItUnderLoadFailsNoPublish(): void
    {
        [$gateway, $fpm, $queue] = [new Gateway(), new Fpm(16), $this->queue()];

        self::load($fpm, $gateway->url(), $queue, 2000, fn (int $done) => $done % 500 === 0 && $gateway->restart());

        self::assertEqualsCanonicalizing(range(0, 1999), array_unique(self::observer()->bodies($queue)));
    }

    public function testWithItsSocketHeldARestartFailsNoWorkersFirstPublishEither(): void
    {
        [$gateway, $queue] = [new Gateway(holdSocket: true), $this->queue()];
        $fpm = new Fpm(16, pool: 'pm.max_requests = 1');

        self::load($fpm, $gateway->url(), $queue, 500, fn (int $done) => $done % 50 === 0 && $gateway->restart());

        self::assertEqualsCanonicalizing(range(0, 499), self::observer()->bodies($queue));
    }

    public function testItHolds2000WorkersInUnder64Megabytes(): void
    {
        posix_setrlimit(POSIX_RLIMIT_NOFILE, $files = posix_getrlimit()['hard openfiles'], $files);
        [$gateway, $user, $queue] = [new Gateway(), self::user(), $this->queue()];
        $autoload = dirname(__DIR__) . '/autoload.php';

        // In a process of its own, since select() in this one's children cannot take that many descriptors.
        $workers = Php::start(<<<'PHP'
            require $autoload;
            for ($clients = []; count($clients) < 2000; $clients[] = $client) {
                $client = VorpalBunny\Tests\Gateway\RpcClient::withSession($port, $user, $password);
                $client->send($client::publishRequest($queue, str_repeat('x', 256)));
            }
            echo count(array_filter($clients, fn ($client) => isset($client->response()->json()['result']))), ' held';
            sleep(60);
            PHP, ['port' => $gateway->port, 'password' => self::PASSWORD] + compact('autoload', 'user', 'queue'));
        $workers->waitForOutput('2000 held', 60);

        self::assertLessThan(64_000_000, Memory::of($gateway->process->pid, 'VmHWM'));
        self::assertCount(1, self::broker()->admin()->connections($user));
    }

    /** @return list<string> The pid of the worker that published each of the numbers below $count. */
    private static function load(Fpm $fpm, string $url, string $queue, int $count, ?callable $progress = null): array
    {
        $page = $fpm->page(Php::define(compact('url', 'queue'))
            . '(new VorpalBunny($url, call_timeout: 30))->publish("", $queue, $_GET["n"]); echo getmypid();');
        $workers = [];
        foreach ($fpm->getMany($page, array_map(fn (int $n) => ['n' => $n], range(0, $count - 1))) as $workers[]) {
            $progress && $progress(count($workers));
        }
        self::assertSame('', $fpm->errors());
        return $workers;
    }
}
