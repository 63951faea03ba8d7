<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Symfony;

use VorpalBunny\Tests\Rig\Observer;

/** Servers on amqp:// and on vorpal:// share the queues. */
final class RollingDeployTest extends SymfonyTestCase
{
    public static function pairings(): iterable
    {
        foreach (['amqp', 'vorpal'] as $producer) {
            foreach (['amqp', 'vorpal'] as $worker) {
                yield "$producer to $worker" => [$producer, $worker];
            }
        }
    }

    /** @dataProvider pairings */
    public function testJobsDelaysRetriesAndFailuresCrossOver(string $producer, string $consumer): void
    {
        $options = ['options' => [
            'exchange' => ['type' => 'topic', 'default_publish_routing_key' => 'job.plain'],
            'queues' => [$this->queue => ['binding_keys' => ['job.*'], 'arguments' => ['x-max-priority' => '5']]],
        ]];
        $this->app($options, scheme: $producer)->evaluate(<<<'PHP'
            $bus->dispatch(new Job('plain'));
            $bus->dispatch(new Job('urgent'), [new AmqpStamp('job.urgent', AMQP_NOPARAM, ['priority' => 5])]);
            $bus->dispatch(new Job('fails-once'));
            $bus->dispatch(new Job('fails'));
            $bus->dispatch(new Job('delayed'), [new DelayStamp(300)]);
            PHP);
        $app = $this->app($options, scheme: $consumer);

        $app->run('messenger:consume async --limit=8 --sleep=0.05');

        self::assertSame('urgent', $app->journal()[0]);
        $runs = ['urgent' => 1, 'plain' => 1, 'fails-once' => 2, 'fails' => 3, 'delayed' => 1];
        self::assertEquals($runs, array_count_values($app->journal()));
        self::observer()->waitForCount("$this->queue-failed", 1);
        self::assertSame([[], ['fails']], [self::drainJobs($this->queue), self::drainJobs("$this->queue-failed")]);
    }

    public function testEachSideCarriesOnTheOthersRetriesAndFailures(): void
    {
        $async = ['retry_strategy' => ['max_retries' => 3, 'delay' => 300, 'multiplier' => 1]];
        [$old, $new] = [$this->app($async, scheme: 'amqp'), $this->app($async)];
        $old->dispatch(['fails']);

        foreach ([$new, $old, $new, $old] as $app) {
            $app->run('messenger:consume async --limit=1 --sleep=0.05');
        }
        self::observer()->waitForCount("$this->queue-failed", 1);

        self::assertSame([['fails', 'fails'], ['fails', 'fails']], [$old->journal(), $new->journal()]);
        preg_match('/^ +([0-9a-f]{16,}) .*The job fails failed/m', $new->run('messenger:failed:show'), $row);
        $new->raise('mended');
        $new->run("messenger:failed:retry $row[1] --force");
        self::assertCount(3, $new->journal());
        self::assertQueueHolds([], "$this->queue-failed");
    }

    public function testTheMessageIsTheSameButForItsId(): void
    {
        foreach (['amqp', 'vorpal'] as $scheme) {
            $this->app(['serializer' => PlainSerializer::class], scheme: $scheme)->evaluate(<<<'PHP'
                $attributes = ['headers' => ['tenant' => 7], 'timestamp' => 1000, 'expiration' => '60000'];
                $bus->dispatch(new Job('same'), [new AmqpStamp('key', AMQP_NOPARAM, $attributes)]);
                PHP);
        }
        self::observer()->waitForCount($this->queue, 2);

        [$old, $new] = array_map(fn ($message) => [
            $message->getBody(),
            $message->getExchange(),
            $message->getRoutingKey(),
            ['message_id' => 0, 'application_headers' => Observer::headers($message)] + $message->get_properties(),
        ], self::observer()->drain($this->queue));
        self::assertEquals($old, $new);
    }

    public function testAWorkerThatPollsLeavesNothingForOldWorkersToCharge(): void
    {
        $new = $this->app(['options' => ['prefetch_count' => 0]]);
        $new->dispatch(self::jobs(60));
        $old = $this->app(scheme: 'amqp');

        $new->run('messenger:consume async --limit=40');
        $old->run('messenger:consume async --limit=20');

        self::assertSame(self::jobs(60), [...$new->journal(), ...$old->journal()]);
        self::assertSame([], $old->journal('charges'));
    }

    public function testOurFailureTransportServesATransportThatIsStillOnAmqp(): void
    {
        $app = $this->app(['dsn' => $this->dsn('', 'amqp')]);
        $app->evaluate('$bus->dispatch(new Job("invalid"), [new AmqpStamp(null, 0, ["correlation_id" => "c7"])]);');

        $app->run('messenger:consume async --limit=1');

        self::assertSame('c7', self::observer()->only("$this->queue-failed")->get('correlation_id'));
    }

    /**
     * @testWith [true]
     *           [false]
     */
    public function testStampsWorkWithoutExtAmqp(bool $keepsBridge): void
    {
        $app = $this->app()->withoutExtAmqp($keepsBridge);

        $seen = $app->evaluate(<<<'PHP'
            $bus->dispatch(new Job('fails-once'), [new AmqpStamp('key')]);
            $bus->dispatch(new Job('other'), [AmqpStamp::createWithAttributes(['priority' => 3], new AmqpStamp('k2'))]);
            $transport = (new VorpalBunny\Symfony\TransportFactory())
                ->createTransport($dsn, [], new Symfony\Component\Messenger\Transport\Serialization\PhpSerializer());
            $stamp = iterator_to_array($transport->all(), false)[1]->last(AmqpReceivedStamp::class);
            $isPolyfill = str_contains((new ReflectionClass($stamp))->getFileName(), 'polyfill');
            $message = $stamp->getAmqpEnvelope();
            return [extension_loaded('amqp'), $isPolyfill, $stamp->getQueueName(), $message->getRoutingKey(),
                $message->getPriority()];
            PHP, ['dsn' => str_replace('%%', '%', $this->dsn())]);
        $app->run('messenger:consume async --limit=3');

        self::assertSame([false, !$keepsBridge, $this->queue, 'k2', 3], $seen);
        self::assertSame(['fails-once', 'other', 'fails-once'], $app->journal());
    }
}
