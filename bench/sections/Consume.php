<?php

declare(strict_types=1);

namespace VorpalBunny\Bench\Sections;

use VorpalBunny\Bench\Clients\ExtAmqpConnecting;
use VorpalBunny\Bench\Clients\Floor;
use VorpalBunny\Bench\Harness\Payload;
use VorpalBunny\Bench\Harness\Stage;
use VorpalBunny\Delivery;
use VorpalBunny\Dispatcher;

/** Emptying a full queue, with an ack for each message. */
final class Consume extends Section
{
    private const PREFETCHING = 'ext-amqp, prefetch 500';
    private const POLLING = 'ext-amqp, basic.get';
    private const CONSUME = 'consume()';
    private const LISTEN = 'listen(), 200 patterns';
    private const SEVERAL = 'consume(), last of 3 queues';
    private const BATCHES = 'consumeBatch()';
    private const OWN_LOOP = 'subscribe(), prefetch 500';

    private string $queue;
    private int $handled;
    private int $bytes;
    private int $firstAt;
    private int $lastAt;

    public function run(): void
    {
        $this->queue = $this->stage->queue();
        $consumers = [
            self::POLLING => [$this->poll(...), 0.4],
            self::PREFETCHING => [$this->prefetch(...), 4],
            self::CONSUME => [$this->consume(...), 4],
            self::LISTEN => [$this->listen(...), 4],
            self::SEVERAL => [$this->consumeSeveral(...), 4],
            self::BATCHES => [$this->consumeBatches(...), 4],
            self::OWN_LOOP => [$this->subscribe(...), 4],
        ];
        [$rows, $ratios] = [[], []];
        foreach ([Payload::Small, Payload::Medium, Payload::Large] as $payload) {
            $results = $this->stage->compare($consumers, 7, fn (array $one) => $this->turn($payload, ...$one));
            $rows[] = [$payload->value, ...array_column($results, 'rate')];
            $ratio = fn (string $of, string $to, string $aim)
                => ["$payload->value: $of to $to", self::ratio($results, 'rate', $of, $to), "$aim or more"];
            $ratios[] = $ratio(self::CONSUME, self::PREFETCHING, '1');
            $ratios[] = $ratio(self::CONSUME, self::POLLING, '10');
            $ratios[] = $ratio(self::LISTEN, self::CONSUME, '0.9');
            $ratios[] = $ratio(self::SEVERAL, self::CONSUME, '1');
            $ratios[] = $ratio(self::BATCHES, self::CONSUME, '1');
        }
        $this->report->text("## Consuming\n\nMessages a second out of a full classic queue, from the first handler's"
            . " call to the last. Each is acked. VorpalBunny's settings are the defaults.");
        $this->report->table(['Body', ...array_keys($consumers)], $rows);
        $this->report->ratios($ratios);
    }

    /** @param float $batches How many to consume, so that a slow consumer's turn is no longer than the others'. */
    private function turn(Payload $payload, callable $consumer, float $batches): array
    {
        $count = $this->stage->sized(max(200, (int) ($payload->batch() * $batches)));
        $body = $payload->body();
        (new Floor(Stage::AMQP, $this->queue, $body))->publishMany($count);
        [$this->handled, $this->bytes] = [0, 0];
        $consumer($count);
        $this->bytes === $count * strlen($body) || throw new \RuntimeException("Got $this->handled of $count messages");
        $this->stage->verify($this->queue, 0);
        $this->stage->arrived += $count;
        return ['rate' => ($count - 1) / ($this->lastAt - $this->firstAt) * 1e9];
    }

    private function handle(string $body): void
    {
        $this->lastAt = hrtime(true);
        $this->handled++ || $this->firstAt = $this->lastAt;
        $this->bytes += strlen($body);
    }

    private function poll(int $count): void
    {
        for ($queue = $this->peerQueue(); $count--;) {
            $envelope = $queue->get();
            $this->handle($envelope->getBody());
            $queue->ack($envelope->getDeliveryTag());
        }
    }

    private function prefetch(int $count): void
    {
        $queue = $this->peerQueue();
        $queue->consume(function (\AMQPEnvelope $envelope) use ($queue, $count): bool {
            $this->handle($envelope->getBody());
            $queue->ack($envelope->getDeliveryTag());
            return $this->handled < $count;
        });
        $queue->getConnection()->disconnect();
    }

    private function consume(int $count): void
    {
        $bunny = new \VorpalBunny(Stage::AMQP);
        $bunny->consume($this->queue, $this->handler($bunny, $count));
    }

    private function consumeSeveral(int $count): void
    {
        $bunny = new \VorpalBunny(Stage::AMQP);
        array_map($bunny->declareQueue(...), $empty = ['bench.urgent', 'bench.high']);
        $bunny->consume([...$empty, $this->queue], $this->handler($bunny, $count));
    }

    private function consumeBatches(int $count): void
    {
        $bunny = new \VorpalBunny(Stage::AMQP);
        $handler = $this->handler($bunny, $count);
        // A whole batch arrives before the first handler's call, so this clock starts before connecting.
        $start = hrtime(true);
        $bunny->consumeBatch($this->queue, fn (array $batch) => array_map($handler, $batch), limit: $count);
        $this->firstAt = $start;
    }

    private function subscribe(int $count): void
    {
        $subscription = (new \VorpalBunny(Stage::AMQP))->subscribe($this->queue, 500);
        for (; $count--; $delivery->ack()) {
            $this->handle(($delivery = $subscription->next())->body);
        }
        $subscription->close();
    }

    private function listen(int $count): void
    {
        $bunny = new \VorpalBunny(Stage::AMQP);
        $events = new Dispatcher($bunny, '');
        $shapes = ['bench.event%d', 'bench.*.step%d', '*.topic%d.#', '#.result%d'];
        for ($number = 1; $number < 200; $number++) {
            $events->on(sprintf($shapes[$number % 4], $number), fn () => throw new \Error('A wrong listener ran'));
        }
        $events->on('bench.*', $this->handler($bunny, $count));
        $events->listen($this->queue);
    }

    /** It stops as the peer's does. A limit is no default, and narrows the prefetch towards its end. */
    private function handler(\VorpalBunny $bunny, int $count): \Closure
    {
        return function (Delivery $delivery) use ($bunny, $count): void {
            $this->handle($delivery->body);
            $this->handled < $count || $bunny->stop();
        };
    }

    private function peerQueue(): \AMQPQueue
    {
        $channel = ExtAmqpConnecting::channel(Stage::AMQP);
        $channel->setPrefetchCount(500);
        $queue = new \AMQPQueue($channel);
        $queue->setName($this->queue);
        return $queue;
    }
}
