<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Faults;

use VorpalBunny\Tests\Rig\{Broker, Cluster, Route};
use VorpalBunny\{NackException, UnavailableException, UnconfirmedException};

/** Three real nodes and a quorum queue. */
final class ClusterTest extends FaultTestCase
{
    /** Leaves room for the queue to elect a leader on a busy machine. */
    private const DEADLINE = 20.0;

    private Cluster $cluster;
    private string $queue;

    protected function setUp(): void
    {
        $this->cluster = Cluster::shared();
    }

    protected function tearDown(): void
    {
        $this->cluster->heal();
        $this->cluster->observer()->deleteQueue($this->queue);
        parent::tearDown();
    }

    /** RabbitMQ 3.10 goes on nacking such a channel after the election. */
    public function testASessionThatFirstPublishesBetweenTwoLeadersRecovers(): void
    {
        $this->queue = $this->cluster->queue();
        $bunny = new \VorpalBunny($this->cluster->nodes[1]->url(), call_timeout: self::DEADLINE);
        $this->cluster->nodes[0]->stop(SIGKILL);

        self::repeatPast([NackException::class], fn () => $bunny->publish('', $this->queue, 'in the end'), 30);

        self::assertContains('in the end', $this->cluster->observer()->bodies($this->queue));
    }

    /** Whichever nodes the clients and the queue's leader start on, each loses its node at least once. */
    public function testEveryNodeGoesDownInTurnAndNoCallerSeesIt(): void
    {
        $this->queue = $this->cluster->queue();
        $clients = array_map(fn (Route $route) => $this->client($route, 'guest', self::DEADLINE), Route::cases());
        $subscription = $clients[0]->subscribe($this->queue);
        [$sent, $received] = [[], []];

        foreach ([SIGKILL, SIGTERM, SIGKILL] as $number => $signal) {
            foreach (['before', 'without'] as $when) {
                $when === 'without' && $this->cluster->nodes[$number]->stop($signal);
                foreach ($clients as $route => $bunny) {
                    $sent[] = $body = "route $route $when node $number";
                    // RabbitMQ 3.10 nacks a new channel's messages while their queue is between leaders.
                    self::repeatPast([NackException::class], fn () => $bunny->publish('', $this->queue, $body), 15);
                }
            }
            while (array_diff($sent, $received) && $delivery = $subscription->next(30)) {
                $received[] = $delivery->body;
                $delivery->ack();
            }
            self::assertEqualsCanonicalizing($sent, array_unique($received));
            $this->cluster->heal();
        }
    }

    /** @dataProvider routes */
    public function testAFrozenNodeCostsADeadlineAndIsThenLeft(Route $route): void
    {
        $this->cluster->nodes[0]->admin()->addUser($user = self::name('user'), self::PASSWORD);
        $bunny = $this->client($route, $user, 2);
        $bunny->publish('', 'nowhere', 'warm', mandatory: false);
        $holdsTheConnection = fn (Broker $node) => $node->admin()->connections($user);
        $used = key(array_filter($this->cluster->nodes, $holdsTheConnection));
        // Led by another node, since RabbitMQ 3.10 takes over a minute to replace a frozen leader.
        $this->queue = $this->cluster->queue(Cluster::PORTS[($used + 1) % 3]);
        $this->cluster->nodes[$used]->signal(SIGSTOP);

        // Its kernel still takes the bytes, so nobody can know what became of them.
        self::assertTimesOut(2, UnconfirmedException::class, fn () => $bunny->publish('', $this->queue, 'unknown'));

        $elsewhere = fn () => $bunny->publish('', $this->queue, 'elsewhere');
        self::repeatPast([UnavailableException::class, UnconfirmedException::class], $elsewhere, 30);
        $this->cluster->heal();
        self::assertContains('elsewhere', $this->cluster->observer()->bodies($this->queue));
    }

    private function client(Route $route, string $user, float $deadline): \VorpalBunny
    {
        $link = $route === Route::Amqp ? Link::WorkerToBroker : Link::GatewayToBroker;
        $url = str_replace('guest:guest@', '', $this->address($link, $this->cluster->hosts()));
        $password = $user === 'guest' ? 'guest' : self::PASSWORD;
        return new \VorpalBunny($url, user: $user, pass: $password, call_timeout: $deadline);
    }
}
