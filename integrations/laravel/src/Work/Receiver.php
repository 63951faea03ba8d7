<?php

declare(strict_types=1);

namespace VorpalBunny\Laravel\Work;

use Illuminate\Container\Container;
use Illuminate\Contracts\Debug\ExceptionHandler;
use Illuminate\Contracts\Events\Dispatcher;
use Illuminate\Contracts\Foundation\Application;
use Illuminate\Queue\Events\JobPopping;
use Illuminate\Queue\Events\WorkerStopping;
use Psr\Log\LoggerInterface;
use VorpalBunny\Delivery;
use VorpalBunny\Laravel\Settings;
use VorpalBunny\Laravel\VorpalJob;
use VorpalBunny\RefusedException;

/** Takes one connection's jobs: from subscriptions under `queue:work`, and singly for any other caller. */
final class Receiver
{
    private const EARLIER_DRIVERS_JOB = 'VladimirYuldashev\LaravelQueueRabbitMQ\Queue\Jobs\RabbitMQJob';

    /** @var class-string<VorpalJob> */
    private readonly string $jobClass;
    private readonly LoggerInterface $log;
    private readonly RunNotes $notes;
    private readonly Subscriptions $subscriptions;
    private ?Daemon $daemon = null;
    private bool $isUnderWorker = false;
    /** @var ?\WeakReference<Container&Application> The one whose end we hear of. Octane makes one for each request. */
    private ?\WeakReference $requestsApp = null;
    /** @var array<int, Attempt> Those handed out that may not have ended. */
    private array $held = [];

    public function __construct(private readonly Application $app, private readonly Settings $settings)
    {
        $this->jobClass = self::jobClass(ltrim($settings->jobClass, '\\'));
        $this->log = $app->make(LoggerInterface::class);
        $this->notes = new RunNotes($app, new RunMarkers($settings->address->forReceiving()));
        $this->subscriptions = new Subscriptions($settings, $this->log);

        // This covers exit() and fatal errors in a job. A forked child must leave its parent's job alone.
        [$self, $process] = [\WeakReference::create($this), getmypid()];
        register_shutdown_function(static fn () => getmypid() === $process ? $self->get()?->finish() : null);
    }

    /** @param \Closure(): string $connectionName Laravel names a connection only after making it. */
    public function followWorkers(\Closure $connectionName): void
    {
        [$events, $pauses] = [$this->app->make(Dispatcher::class), $this->app->make(PauseWatch::class)];
        $events->listen(JobPopping::class, function (JobPopping $event) use ($connectionName, $pauses): void {
            if ($event->connectionName === $connectionName()) {
                $this->beginRound($pauses);
            }
        });
        // After a timeout this is the last that runs before the worker kills itself.
        $events->listen(WorkerStopping::class, $this->finish(...));
    }

    public function pop(string $queue, Container $container, string $connectionName): ?VorpalJob
    {
        while ($delivery = $this->daemon === null ? $this->get($queue) : $this->daemon->next($queue)) {
            $attempt = new Attempt($delivery, $this->settings, $this->notes, $this->log);
            $job = new $this->jobClass($container, $attempt, $connectionName);
            if ($job::class === VorpalJob::class && !is_string($job->payload()['job'] ?? null)) {
                $attempt->setAside("it is not a Laravel job. For such messages, set 'options.queue.job'.");
            } elseif ($attempt->begin()) {
                $this->held = array_filter($this->held, static fn (Attempt $held): bool => !$held->hasEnded());
                $this->held[] = $attempt;
                $this->finishWithRequest($container);
                return $job;
            }
        }
        return null;
    }

    private function beginRound(PauseWatch $pauses): void
    {
        $this->isUnderWorker = true;
        $this->endHeld($this->settings->retryAfter);
        if ($this->daemon === null && $this->daemon = Daemon::find($this->subscriptions)) {
            $pauses->start($this->subscriptions->pauseUnasked(...));
        }
        $pauses->noteRound();
        $this->daemon?->beginRound();
    }

    private function get(string $queue): ?Delivery
    {
        $bunny = $this->settings->address->forReceiving();
        try {
            return $bunny->get($queue);
        } catch (RefusedException $refusal) {
            return $bunny->inspectQueue($queue) === null ? null : throw $refusal;
        }
    }

    /** Under a worker, a request that ends can only be one that the running job has made itself. */
    private function finishWithRequest(Container $app): void
    {
        if (!$this->isUnderWorker && $app instanceof Application && $this->requestsApp?->get() !== $app) {
            $this->requestsApp = \WeakReference::create($app);
            $app->terminating($this->finish(...));
        }
    }

    private function finish(): void
    {
        $this->endHeld(0);
        $this->subscriptions->close();
        $this->daemon?->end();
        $this->daemon = null;
    }

    /** A job that was neither deleted nor released has had its attempt, as it has on Laravel's own drivers. */
    private function endHeld(int $retryAfter): void
    {
        [$held, $this->held] = [$this->held, []];
        foreach ($held as $attempt) {
            try {
                $attempt->retry($retryAfter);
            } catch (\Throwable $noCopy) {
                $this->app->make(ExceptionHandler::class)->report($noCopy);
            }
        }
    }

    /** @return class-string<VorpalJob> */
    private static function jobClass(string $class): string
    {
        return match (true) {
            $class === '', $class === self::EARLIER_DRIVERS_JOB => VorpalJob::class,
            is_a($class, VorpalJob::class, true) => $class,
            default => throw new \InvalidArgumentException(
                "The vorpal queue connection's option 'options.queue.job' must name a subclass of " . VorpalJob::class,
            ),
        };
    }
}
