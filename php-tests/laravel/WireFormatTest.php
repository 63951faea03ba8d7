<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Laravel;

use PhpAmqpLib\Message\AMQPMessage;
use PhpAmqpLib\Wire\AMQPTable;
use VorpalBunny\Tests\Rig\Observer;

/** Sharing queues with vyuldashev/laravel-queue-rabbitmq, whose side php-amqplib plays from formats/. */
final class WireFormatTest extends LaravelTestCase
{
    public static function queues(): array
    {
        return array_map(fn (array $queue) => array_values($queue), self::format('QUEUE')['queues']);
    }

    /** @dataProvider queues */
    public function testAQueueIsDeclaredAsItWould(array $options, array $arguments): void
    {
        $this->app(['options' => ['queue' => $options]])->dispatch(['one']);

        $expected = json_decode(str_replace('QUEUE', $this->queue, json_encode($arguments)), true);
        $declared = self::broker()->admin()->queueArguments($this->queue);
        self::assertEquals($expected + ['x-queue-type' => 'classic'], $declared + ['x-queue-type' => 'classic']);
    }

    public function testItCanReadOurJobsAndOurRetries(): void
    {
        $format = self::format($this->queue);
        $app = $this->app(['options' => ['queue' => ['prioritize_delayed' => true]]]);
        $id = $app->evaluate('return $app["queue"]->push(new Task("throws"));');

        $new = self::observer()->only($this->queue);
        self::observer()->publish($this->queue, [$new]);
        $app->artisan('queue:work', '--tries=3', '--max-jobs=2');
        self::observer()->waitForCount($this->queue, 1);
        $retry = self::observer()->only($this->queue);

        $cases = [[$new, 'headers of a new job', 0], [$retry, 'headers after two attempts', 2]];
        foreach ($cases as [$job, $key, $priority]) {
            $expected = $format['properties'] + ['correlation_id' => $id, 'priority' => $priority];
            self::assertEquals($expected, array_intersect_key($job->get_properties(), $expected));
            self::assertSame($format[$key], Observer::headers($job));
            self::assertSame($id, json_decode($job->getBody())->id);
        }
    }

    public function testWeGoOnCountingFromItsDelayedRetry(): void
    {
        $format = self::format($this->queue);
        $app = $this->app();
        $app->dispatch(['throws']);
        $headers = new AMQPTable($format['headers after two attempts']);
        $properties = $format['properties'] + ['application_headers' => $headers];
        $retry = new AMQPMessage(self::observer()->only($this->queue)->getBody(), $properties);

        self::observer()->declareQueue($format['delay queue']['name'], $format['delay queue']['arguments']);
        self::observer()->publish($format['delay queue']['name'], [$retry]);
        $app->artisan('queue:work', '--tries=4', '--max-jobs=2');

        self::assertSame([['throws#3', 'throws#4'], [\DomainException::class]], [$app->runs(), $app->failures()]);
    }

    public function testAJobsOwnPriorityLastsThroughTheFailureStore(): void
    {
        $app = $this->app();
        $app->evaluate('$job = new Task("throws"); $job->priority = 3; dispatch($job);
            dispatch(new ' . SecretTask::class . '("throws in secret"));');
        $sent = self::observer()->drain($this->queue);
        self::observer()->publish($this->queue, $sent);

        $app->workOff();
        $app->artisan('queue:retry', 'all');

        foreach ([$sent, self::observer()->drain($this->queue)] as $jobs) {
            self::assertEqualsCanonicalizing([3, 7], array_map(fn (AMQPMessage $job) => $job->get('priority'), $jobs));
        }
    }

    private static function format(string $queue): array
    {
        return json_decode(str_replace('QUEUE', $queue, file_get_contents(__DIR__ . '/formats/vyuldashev.json')), true);
    }
}
