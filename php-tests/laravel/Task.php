<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Laravel;

use Illuminate\Bus\Batchable;
use Illuminate\Bus\Queueable;
use Illuminate\Contracts\Queue\ShouldQueue;
use Illuminate\Queue\InteractsWithQueue;
use Illuminate\Queue\SerializesModels;

/** Writes down each of its runs, and then does what its name begins with. */
class Task implements ShouldQueue
{
    use Batchable;
    use InteractsWithQueue;
    use Queueable;
    use SerializesModels;

    public ?int $priority = null;

    public function __construct(public string $name)
    {
    }

    public function handle(): void
    {
        self::note("$this->name#{$this->attempts()}");
        match (strtok($this->name, ' ')) {
            'throws' => throw new \DomainException('The job failed'),
            'throws-once' => $this->attempts() > 1 || throw new \DomainException('The job failed'),
            'kills' => posix_kill(getmypid(), SIGKILL),
            'exits' => exit(3),
            'exhausts-memory' => [ini_set('memory_limit', '64M'), str_repeat('x', 100 << 20)],
            'hangs' => sleep(60),
            'waits' => $this->awaitGoAhead(),
            'waits-and-throws' => $this->awaitGoAhead() || throw new \DomainException('The job failed'),
            'terminates' => app()->terminate(),
            'begets' => dispatch(new self('child')),
            default => null,
        };
    }

    public function failed(): void
    {
        touch(storage_path("failed $this->name"));
        str_ends_with($this->name, 'twice') && throw new \LengthException('So did failed()');
    }

    public static function note(string $line): void
    {
        file_put_contents(storage_path('ran'), "$line\n", FILE_APPEND);
    }

    /** Returns whether the go-ahead had been given before this run. */
    private function awaitGoAhead(): bool
    {
        for ($looks = 0; !file_exists(storage_path('go')); $looks++) {
            usleep(10_000);
        }
        return $looks === 0;
    }
}
