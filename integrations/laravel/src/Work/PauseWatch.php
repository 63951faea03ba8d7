<?php

declare(strict_types=1);

namespace VorpalBunny\Laravel\Work;

use Illuminate\Contracts\Events\Dispatcher;
use Illuminate\Contracts\Foundation\Application;
use Illuminate\Contracts\Foundation\MaintenanceMode;
use Illuminate\Queue\Events\Looping;

/**
 * Notices that the worker has paused, which it does without telling the driver. Before each round it asks about
 * maintenance and then raises Looping. If it does either a second time with no round between, it has paused.
 */
final class PauseWatch
{
    /** @var ?\Closure(): void */
    private ?\Closure $onPause = null;
    private bool $hasLooped = false;
    private bool $hasAskedAboutMaintenance = false;

    /** It has to be made before the application's own listeners, since one that pauses the worker silences the rest. */
    public function __construct(Application $app)
    {
        $app->make(Dispatcher::class)->listen(Looping::class, function (): void {
            if ($this->hasLooped) {
                value($this->onPause);
            }
            $this->hasLooped = true;
        });
        $app->afterResolving(MaintenanceMode::class, function (MaintenanceMode $maintenance): void {
            if ($this->onPause !== null && $this->hasAskedAboutMaintenance && $maintenance->active()) {
                ($this->onPause)();
            }
            $this->hasAskedAboutMaintenance = true;
        });
    }

    /**
     * Call it once the worker has set its signal handlers.
     *
     * @param \Closure(): void $onPause
     */
    public function start(\Closure $onPause): void
    {
        $this->onPause = $onPause;
        /** @var \Closure|int|null $workersHandler */
        $workersHandler = extension_loaded('pcntl') ? pcntl_signal_get_handler(SIGUSR2) : null;
        if ($workersHandler instanceof \Closure) {
            pcntl_signal(SIGUSR2, static function (int $signal, mixed $info) use ($workersHandler, $onPause): void {
                $workersHandler($signal, $info);
                $onPause();
            });
        }
    }

    public function noteRound(): void
    {
        $this->hasLooped = $this->hasAskedAboutMaintenance = false;
    }
}
