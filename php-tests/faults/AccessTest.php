<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Faults;

use VorpalBunny;
use VorpalBunny\AuthenticationException;
use VorpalBunny\Tests\Rig\{Broker, Gateway, Observer, Php, Route};

/** Sessions are kept apart by what gives access, when that changes and when there is much of it. */
final class AccessTest extends FaultTestCase
{
    /** @dataProvider routes */
    public function testARotatedPasswordOpensANewSessionAndTheOldOneEndsWithItsConnection(Route $route): void
    {
        [$old, $queue] = [$this->warm(self::url($route, $user = self::user())), $this->queue()];
        $new = new VorpalBunny($route->url(self::port($route), $user, 'rotated'));
        self::assertThrows(AuthenticationException::class, fn () => $new->publish('', $queue, 'too early'));

        self::broker()->admin()->changePassword($user, 'rotated');
        $new->publish('', $queue, 'new');
        $old->publish('', $queue, 'old, still connected');

        self::broker()->admin()->closeConnections($user);
        usleep(300_000);
        self::assertThrows(AuthenticationException::class, fn () => $old->publish('', $queue, 'too late'));
        $new->publish('', $queue, 'new, reconnected');
        self::assertQueueHolds(['new', 'old, still connected', 'new, reconnected'], $queue);
    }

    public function testASubscriptionThatCannotLogInAgainSaysSo(): void
    {
        $subscription = (new VorpalBunny(self::url(user: $user = self::user())))->subscribe($this->queue());

        self::broker()->admin()->changePassword($user, 'rotated');
        self::broker()->admin()->closeConnections($user);

        self::assertThrows(AuthenticationException::class, fn () => $subscription->next(15));
    }

    public function testSeventyVhostsGetTheirOwnMessagesThrough64Sessions(): void
    {
        // Its own broker, since every vhost would slow the shared one's restarts.
        $broker = (new Broker(5690))->start();
        try {
            $observers = [];
            foreach (self::numbers(70, 'tenant') as $vhost) {
                $broker->admin()->addVhost($vhost, 'guest');
                ($observers[$vhost] = new Observer([$broker->port], $vhost))->declareQueue('inbox');
            }
            $gateway = new Gateway("amqp://127.0.0.1:$broker->port", ['--max-broker-connections', '100']);
            $this->assertEachGetsItsOwn($broker->url(), $observers);
            $this->assertEachGetsItsOwn($gateway->url(), $observers);
        } finally {
            $broker->stop(SIGKILL);
        }
    }

    /** @param array<string, Observer> $observers By vhost. */
    private function assertEachGetsItsOwn(string $url, array $observers): void
    {
        $seen = Php::evaluate(<<<'PHP'
            $files = fn () => count(scandir('/proc/self/fd'));
            $before = $files();
            // Most are unflushed when their sessions come up for closing.
            foreach ($vhosts as $vhost) {
                $clients[$vhost] = new VorpalBunny($url, vhost: $vhost, call_timeout: 10);
                $clients[$vhost]->publishDeferred('', 'inbox', "deferred for $vhost");
            }
            foreach ($clients as $vhost => $bunny) {
                $bunny->publish('', 'inbox', "confirmed for $vhost");
                $flushed[] = $bunny->flush();
            }
            return [array_sum($flushed), count(VorpalBunny::sessions()), $files() - $before];
            PHP, ['url' => $url, 'vhosts' => array_keys($observers)]);

        self::assertSame([70, 64, 64], $seen, 'Messages flushed, sessions and sockets');
        foreach ($observers as $vhost => $observer) {
            self::assertSame(["deferred for $vhost", "confirmed for $vhost"], $observer->bodies('inbox'));
        }
    }
}
