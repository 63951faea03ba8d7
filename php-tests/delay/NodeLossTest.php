<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Delay;

use PhpAmqpLib\Exception\AMQPExceptionInterface;
use PHPUnit\Framework\TestCase;
use VorpalBunny;
use VorpalBunny\Tests\Rig\{Cluster, Wait};

final class NodeLossTest extends TestCase
{
    protected function tearDown(): void
    {
        Cluster::shared()->heal();
    }

    public function testMessagesOutliveTheNodeThatLedTheirRungs(): void
    {
        $cluster = Cluster::shared();
        [$queue, $options] = [$cluster->queue(), ['delay_prefix' => 'delay-' . bin2hex(random_bytes(5))]];
        $bunny = new VorpalBunny("amqp://{$cluster->hosts()}", call_timeout: 60, options: $options);
        $bunny->publish('', $queue, 'builds the ladder', ['delay' => 8]);
        $doomed = $cluster->leader("$options[delay_prefix].2000ms");
        foreach (range(1, 100) as $number) {
            $bunny->publishDeferred('', $queue, "$number", ['delay' => $number / 20]);
        }
        $bunny->flush();

        $doomed->stop(SIGKILL);
        Wait::until(function () use ($bunny, $queue): bool {
            try {
                return $bunny->publish('', $queue, 'afterwards', ['delay' => 1]);
            } catch (VorpalBunny\NackException) {
                // RabbitMQ 3.10 nacks while a queue has no leader.
                return false;
            }
        }, 'a new leader', 60);
        // What RabbitMQ 3.10 first dead-letters to a queue just as that loses its leader waits for the node's return.
        $survivor = $cluster->nodes[(int) ($doomed === $cluster->nodes[0])];
        if (str_starts_with($survivor->evaluate('rabbit_misc:version()'), '"3.')) {
            $cluster->heal();
        }

        $arrived = [];
        Wait::until(function () use ($cluster, $queue, &$arrived): bool {
            try {
                $arrived += array_flip($cluster->observer()->bodies($queue));
            } catch (AMQPExceptionInterface) {
                // The destination may have been led by that node too.
            }
            return count($arrived) === 102;
        }, 'every message', 60);
        self::assertArrayHasKey('afterwards', $arrived);
    }
}
