<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Symfony;

/** The messenger:failed commands. */
final class FailureTransportTest extends SymfonyTestCase
{
    /**
     * @testWith ["classic"]
     *           ["quorum"]
     */
    public function testShowRetryAndRemove(string $type): void
    {
        // A failed message keeps its routing key, and this queue is not bound by that.
        $queues = ["$this->queue-failed" => ['binding_keys' => ['other'], 'arguments' => ['x-queue-type' => $type]]];
        $options = ['exchange' => ['type' => 'direct'], 'queues' => $queues];
        $app = $this->app([], ['failed' => ['dsn' => $this->dsn('-failed'), 'options' => $options]]);
        $app->dispatch(self::jobs(5, 'invalid'));
        $app->run('messenger:consume async --limit=5');
        $app->raise('mended');

        preg_match_all('/^ +([0-9a-f]{32}) .*The job (invalid \d)/m', $app->run('messenger:failed:show'), $rows);
        self::assertSame(self::jobs(5, 'invalid'), $rows[2]);
        [, $second, $third, $fourth] = $rows[1];
        self::assertStringContainsString('The job invalid 3 is invalid', $app->run("messenger:failed:show $third"));
        $app->run("messenger:failed:retry $fourth $second --force");
        $app->run("messenger:failed:remove $third --force");

        self::assertSame(['invalid 4', 'invalid 2'], array_slice($app->journal(), 5));
        self::observer()->waitForCount("$this->queue-failed", 2);
        self::assertEqualsCanonicalizing(['invalid 1', 'invalid 5'], self::drainJobs("$this->queue-failed"));
    }

    public function testTheInteractiveRetryAndRemovingAllPastAMessageThatCannotBeDecoded(): void
    {
        $app = $this->app();
        $app->dispatch(self::jobs(3, 'invalid'));
        $app->run('messenger:consume async --limit=3');
        $app->raise('mended');

        $app->run('messenger:failed:retry --force');
        self::assertSame([...self::jobs(3, 'invalid'), ...self::jobs(3, 'invalid')], $app->journal());

        self::observer()->publish("$this->queue-failed", ['garbage}']);
        $app->dispatch(['job'], 'failed');
        self::assertMatchesRegularExpression('/DecodingFailed.*Job/s', $app->run('messenger:failed:show'));
        self::observer()->waitForCount("$this->queue-failed", 2);
        $app->run('messenger:failed:remove --all --force');
        self::assertQueueHolds([], "$this->queue-failed");
    }

    public function testALongRunningServerHoldsNothingAfterItsReset(): void
    {
        $transports = ['async' => $this->dsn()];
        $app = new App(compact('transports'), ['async' => ['alias' => 'messenger.transport.async', 'public' => true]]);
        $app->dispatch(self::jobs(3));

        $counts = $app->evaluate(<<<'PHP'
            $observer = new VorpalBunny\Tests\Rig\Observer();
            $transport = $kernel->getContainer()->get('async');
            $counts = [iterator_count($transport->all(2)), $transport->getMessageCount(), $observer->count($queue)];
            $kernel->getContainer()->get('services_resetter')->reset();
            $observer->waitForCount($queue, 3);
            array_map($transport->ack(...), iterator_to_array($transport->get()));
            $kernel->getContainer()->get('services_resetter')->reset();
            $observer->waitForCount($queue, 2);
            return $counts;
            PHP, ['queue' => $this->queue]);

        self::assertSame([2, 3, 1], $counts);
        self::assertSame(['job 2', 'job 3'], self::drainJobs($this->queue));
    }
}
