<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Consuming;

use PhpAmqpLib\Message\AMQPMessage;
use VorpalBunny\AuthenticationException;
use VorpalBunny\Delivery;
use VorpalBunny\Dispatcher;
use VorpalBunny\Exception;
use VorpalBunny\Tests\Rig\Observer;
use VorpalBunny\Tests\Rig\Proxy;
use VorpalBunny\Tests\Rig\Route;
use VorpalBunny\Tests\Rig\Sandbox;
use VorpalBunny\Tests\Rig\Size;
use VorpalBunny\Tests\Rig\Wait;

/** Whatever holds a consumer up is said, and then it goes on. */
final class TroubleTest extends ConsumingTestCase
{
    private const SHORT_CONSUMER_TIMEOUT = ['consumer_timeout' => 1000, 'channel_tick_interval' => 100];

    /** @dataProvider ways */
    public function testALossItsLastingCauseAndTheRecoveryAreEachLoggedOnce(string $way): void
    {
        $proxy = new Proxy(self::broker()->port);
        $worker = self::worker(
            $queue = $this->queueOf([]),
            '$seconds = 60; $work = fn ($job) => print $job->body;' . self::WAYS[$way],
            ['url' => self::url(via: $proxy)],
        );
        self::observer()->publish($queue, ['before']);
        $worker->waitForOutput('before');
        [$port, $proxy] = [$proxy->port, null];
        Wait::until(fn () => str_contains($worker->errors(), 'still waiting'), 'the lasting cause');
        $proxy = new Proxy(self::broker()->port, $port);
        self::observer()->publish($queue, ['after']);
        $worker->waitForOutput('after');

        self::assertMatchesRegularExpression(
            "/^.*'$queue' is interrupted.*\n.*still waiting.*connection refused.*\n.*has recovered.*\n$/",
            $worker->errors(),
        );
    }

    public static function workers(): array
    {
        return ['consume' => ['consume'], 'listen' => ['listen']];
    }

    /** @dataProvider workers */
    public function testAWorkerThatStartsDuringAnOutageWaitsAndSaysSo(string $way): void
    {
        $worker = self::worker(
            $queue = $this->queueOf(['job']),
            '$seconds = 60; $work = fn ($job) => print $job->body;' . self::WAYS[$way],
            ['url' => Route::Amqp->url($port = Sandbox::freePort())],
        );
        self::assertStringContainsString(":$port", Wait::until($worker->errors(...), 'the report'));
        $proxy = new Proxy(self::broker()->port, $port);

        $worker->waitForOutput('job');
        self::assertStringContainsString('has recovered', $worker->errors());
        $worker->signal(SIGTERM);
        self::assertSame([0, true], [$worker->wait(), $proxy->accepted() > 0]);
    }

    public function testAWaitingListenerCanBeStoppedAndARefusedLoginStillThrows(): void
    {
        $listen = fn (string $url) => (new Dispatcher(new \VorpalBunny($url), ''))->listen('any', seconds: 0.3);

        $log = self::logOf(fn () => self::assertSame(0, $listen(Route::Amqp->url(Sandbox::freePort()))));

        self::assertStringContainsString('waits for the broker', $log);
        $wrong = Route::Amqp->url(self::broker()->port, 'guest', 'wrong');
        self::assertThrows(AuthenticationException::class, fn () => $listen($wrong));
    }

    public function testThousandsOfBindingsComeBackAndTheLossOfMessagesIsSaid(): void
    {
        $proxy = new Proxy(self::broker()->port);
        $subscription = (new \VorpalBunny(self::url(via: $proxy)))->subscribe();
        $keys = array_map(fn (int $n) => "$subscription->queue.$n", range(1, Size::of(2000, 5000)));
        array_map(fn (string $key) => $subscription->bind('amq.direct', $key), $keys);
        // One by one, they would now take many times the deadline.
        $proxy->delay(Proxy::DOWN, 0.02);
        $proxy->now(Proxy::RESET);

        $log = self::logOf(function () use ($subscription, $keys): void {
            Wait::until(function () use ($subscription, $keys): ?Delivery {
                self::observer()->publish(end($keys), ['back'], 'amq.direct');
                return $subscription->next(0.2);
            }, 'the last binding', 35);
        });

        self::assertStringContainsString('has lost messages', $log);
    }

    public function testAJobThatOutlastsTheConsumerTimeoutIsAFailedAttempt(): void
    {
        $queue = $this->quorumQueueFor('consume', ['slow', 'behind']);
        $work = function (Delivery $job): void {
            $job->body === 'slow' && Wait::until(fn () => !$job->isLive(), 'the timeout');
        };

        self::broker()->admin()->withSettings(
            self::SHORT_CONSUMER_TIMEOUT,
            fn () => self::logOf(fn () => $this->consume($queue, $work, limit: 3, seconds: 30)),
        );

        self::assertEqualsCanonicalizing(
            [['slow', 1], ['behind', 1], ['slow', 2]],
            array_map(null, $this->handled('body'), $this->handled('attempt')),
        );
        self::assertSame([Exception::class, Exception::class], array_map(get_class(...), $this->reported));
        self::assertStringContainsString('consumer timeout', [...$this->vb->deadLetters($queue)][0]->error);
        self::assertLeft([], $queue);
    }

    /**
     * @testWith ["subscribe", true]
     *           ["subscribe", false]
     *           ["get", true]
     */
    public function testItCountsInACallersOwnLoopToo(string $way, bool $acks): void
    {
        $queue = $this->quorumQueueFor('subscribe', ['slow']);
        $loop = function () use ($queue, $way, $acks): void {
            $vb = new \VorpalBunny(self::url(), options: ['connection_name' => $queue]);
            $subscription = $way === 'get' ? null : $vb->subscribe($queue);
            $take = fn () => Wait::until(fn () => $subscription ? $subscription->next(1) : $vb->get($queue), 'the job');
            $job = $take();
            Wait::until(fn () => !$job->isLive(), 'the timeout');
            $acks && $job->ack();
            self::assertSame(2, ($again = $take())->attempt);
            $again->ack();
        };

        self::broker()->admin()->withSettings(self::SHORT_CONSUMER_TIMEOUT, function () use ($loop): void {
            self::assertStringContainsString('consumer timeout', self::logOf($loop));
        });
    }

    public function testAJobIsNotChargedForTheTimeThatItWasPrefetched(): void
    {
        $queues = [$this->queueOf(['first'], self::QUORUM), $this->queueOf(['second'], self::QUORUM)];
        $options = ['retry' => [], 'limit' => 3, 'seconds' => 11] + $this->defaultOptions();

        self::broker()->admin()->withSettings(
            ['consumer_timeout' => 5000] + self::SHORT_CONSUMER_TIMEOUT,
            fn () => $this->vb->consume($queues, fn () => sleep(3), ...$options),
        );

        self::assertSame([], $this->reported);
        self::assertDead([], $queues[1]);
    }

    public function testAnAckThatIsLostAtTheEndIsLogged(): void
    {
        [$queue, $proxy] = [$this->queueOf(['job']), new Proxy(self::broker()->port)];
        $this->vb = new \VorpalBunny(self::url(via: $proxy));
        $cut = function (Delivery $job) use ($proxy): void {
            $proxy->now(Proxy::RESET);
            Wait::until(fn () => !$job->isLive(), 'the loss');
            $job->ack();
        };

        self::assertStringContainsString('interrupted', self::logOf(fn () => $this->consume($queue, $cut, limit: 1)));
        $job = Wait::until(fn () => $this->vb->get($queue), 'the job');
        self::assertStringContainsString('back in its queue', self::logOf(fn () => $cut($job)));
    }

    public function testAFailureNeedsNoSecondConnection(): void
    {
        self::broker()->admin()->addVhost($vhost = self::name('vhost'), $user = self::user());
        self::broker()->admin()->permit('guest', $vhost);
        ($observer = new Observer(vhost: $vhost))->declareQueue('jobs');
        $observer->publish('jobs', ['job']);
        self::broker()->admin()->limitConnections($vhost, 2);
        $this->vb = new \VorpalBunny(self::url(user: $user) . "/$vhost");

        self::assertSame(2, $this->consume('jobs', self::throwing(new \RuntimeException()), limit: 2));

        self::assertCount(2, $this->reported);
        self::assertSame(['job'], $observer->bodies('jobs.dead'));
    }

    public function testNorAFreeDescriptor(): void
    {
        $worker = self::worker($queue = $this->queueOf(['job']), <<<'PHP'
            $vb->consume($queue, function () use (&$files) {
                posix_setrlimit(POSIX_RLIMIT_NOFILE, 64, 64);
                while ($files[] = @fopen('/dev/null', 'r'));
                throw new LogicException();
            }, limit: 1, on_error: fn () => print 'reported');
            PHP);

        self::assertEndsCleanly($worker);
        self::assertSame('reported', $worker->output());
        self::assertDead(['job'], $queue);
    }

    public function testAStalledDeadQueueGetsOneCopyAndTheWaitIsReported(): void
    {
        $queue = $this->queueOf(['job']);
        self::observer()->declareQueue("$queue.dead");

        self::broker()->admin()->whileStalled("$queue.dead", function () use ($queue, &$worker): void {
            $worker = self::worker($queue, <<<'PHP'
                $vb->consume($queue, fn () => throw new LogicException(), limit: 1, on_tick: fn () => print '.');
                PHP, ['url' => self::url() . '?call_timeout=0.5']);
            $worker->waitForOutput('....');
        });

        self::assertSame(0, $worker->wait());
        self::assertSame(1, substr_count($worker->errors(), 'until the broker has confirmed its copy'));
        self::assertDead(['job'], $queue);
        self::assertLeft([], $queue);
    }

    public function testAFailuresLineNamesTheMessage(): void
    {
        $queue = $this->queueOf([new AMQPMessage('secret', ['message_id' => "order-7\n"])]);

        $fail = self::throwing(new \RuntimeException('no database'));
        $log = self::logOf(fn () => $this->consume($queue, $fail, limit: 2, on_error: null));

        foreach ([1 => 'retried in 100 ms', 2 => 'dead queue'] as $attempt => $fate) {
            $line = "/message id 'order-7\\\\n', routing key '$queue', attempt $attempt\\) .*$fate.*no database/";
            self::assertMatchesRegularExpression($line, $log);
        }
        self::assertStringNotContainsString('secret', $log);
    }
}
