<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Chaos;

use Illuminate\Contracts\Console\Kernel;
use Illuminate\Queue\Events\JobFailed;
use Random\Randomizer;
use VorpalBunny\Tests\Laravel\App;
use VorpalBunny\Tests\Rig\Sandbox;

/** `queue:work` on a plain quorum queue. Its failure store is the dead queue, where the census looks. */
final class LaravelWorker extends Worker
{
    public function declare(): void
    {
        $this->bunny->declareQueue($this->queue, 'quorum');
        $this->bunny->declareQueue("$this->queue.dead", 'quorum');
    }

    public function run(Handler $handler, Randomizer $random): void
    {
        [$hosts, $query] = explode('?', substr($this->address, strlen('amqp://')));
        parse_str($query, $options);
        $files = new App([
            'queue' => $this->queue,
            'hosts' => array_map(fn (string $host) => parse_url("//$host"), explode(',', $hosts)),
            'options' => $options + ['queue' => ['job' => LaravelJob::class]],
        ]);
        $app = require "$files->path/bootstrap/app.php";
        ($artisan = $app->make(Kernel::class))->bootstrap();
        $app['config']->set('cache.stores.file.path', Sandbox::directory("cache-$this->queue"));
        $app['config']->set('queue.failed.driver', 'null');
        $app->instance(Handler::class, $handler);
        $app['queue']->failing(function (JobFailed $event): void {
            $delivery = $event->job->delivery();
            $this->bunny->publish('', "$this->queue.dead", $delivery->body, $delivery->properties);
        });

        exit($artisan->call('queue:work', ['--tries' => 4, '--backoff' => '0,1', '--quiet' => true]));
    }
}
