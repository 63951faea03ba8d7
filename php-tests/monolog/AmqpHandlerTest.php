<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Monolog;

use Monolog\Formatter\FormatterInterface;
use Monolog\Level;
use Monolog\Logger;
use Monolog\LogRecord;
use PhpAmqpLib\Message\AMQPMessage;
use PhpAmqpLib\Wire\AMQPTable;
use VorpalBunny\Monolog\AmqpHandler;
use VorpalBunny\Tests\Rig\BrokerTestCase;
use VorpalBunny\Tests\Rig\Fpm;
use VorpalBunny\Tests\Rig\Observer;
use VorpalBunny\Tests\Rig\Php;
use VorpalBunny\Tests\Rig\Proxy;
use VorpalBunny\Tests\Rig\Route;
use VorpalBunny\Tests\Rig\Sandbox;

final class AmqpHandlerTest extends BrokerTestCase
{
    private string $exchange;
    private string $queue;

    public static function setUpBeforeClass(): void
    {
        require_once 'Monolog/autoload.php';
    }

    protected function setUp(): void
    {
        parent::setUp();
        self::observer()->declareExchange($this->exchange = self::name('logs'), 'topic');
        self::observer()->bind($this->queue = $this->queue(), $this->exchange, '*.app');
    }

    /** @dataProvider routes */
    public function testItSendsWhatMonologsOwnHandlerSends(Route $route): void
    {
        $time = new \DateTimeImmutable();
        $record = fn (Level $level) => new LogRecord($time, 'App', $level, "é\n\xff", ['a' => 1]);
        $log = function (object $handler) use ($record): void {
            $handler->handle($record(Level::Debug));
            $handler->handle($record(Level::Error));
            $headers = new AMQPTable(['zone' => 'north']);
            $handler->setExtraAttributes(['app_id' => 'shop', 'application_headers' => $headers]);
            $handler->handleBatch(array_map($record, Level::cases()));
            $handler->close();
        };
        $read = function (): array {
            self::observer()->waitForCount($this->queue, 8);
            $skipped = array_flip(['message_id', 'timestamp', 'application_headers']);
            return array_map(fn (AMQPMessage $message) => [
                $message->getRoutingKey(),
                $message->getBody(),
                Observer::headers($message),
                array_diff_key($message->get_properties(), $skipped),
            ], self::observer()->drain($this->queue));
        };

        $stock = fn ($channel) => $log(new \Monolog\Handler\AmqpHandler($channel, $this->exchange, 'info'));
        self::observer()->onChannel($stock);
        $theirs = $read();
        $log(new AmqpHandler(self::url($route), $this->exchange, 'info'));

        self::assertSame('error.app', $theirs[0][0]);
        self::assertEquals($theirs, $read());
    }

    public function testAGelfMessageBecomesJson(): void
    {
        $gelf = new class () {
            public function toArray(): array
            {
                return ['short_message' => 'Hello'];
            }
        };
        $handler = new AmqpHandler(new \VorpalBunny(self::url()), $this->exchange);
        $handler->setFormatter($this->createConfiguredMock(FormatterInterface::class, ['format' => $gelf]));

        ($logger = new Logger('app', [$handler]))->info('Hello');
        $logger->reset();

        self::assertQueueHolds(['{"short_message":"Hello"}'], $this->queue);
    }

    public function testAPageDoesNotWaitForTheBroker(): void
    {
        $proxy = new Proxy(self::port(Route::Amqp));
        $proxy->now(Proxy::HOLD);
        $fpm = new Fpm();
        $variables = Php::define($this->variables(self::url(via: $proxy) . '?call_timeout=30'));
        $page = $fpm->page($variables . self::logger() . '$log->error("late"); echo "served";');

        self::assertSame('served', self::assertTakes(0, 10, fn () => $fpm->get($page)));
        $proxy->release();

        self::observer()->waitForCount($this->queue, 1);
        self::assertSame('', $fpm->errors());
    }

    public function testADaemonsRecordLeavesByItselfAndOneThatNoQueueWantsIsDropped(): void
    {
        $code = self::logger() . '$log->withName("other")->info("unheard"); $log->reset();
            $log->info("heard"); sleep(60);';
        $daemon = Php::start($code, $this->variables(self::url()));

        self::observer()->waitForCount($this->queue, 1);

        self::assertSame('heard', json_decode(self::observer()->only($this->queue)->getBody())->message);
        self::assertSame('', $daemon->errors());
    }

    public static function troubles(): array
    {
        $broken = 'fn () => throw new Exception("no tenant")';
        $loops = 'function () use (&$log) { $log->info("the record"); return []; }';
        return [
            'an outage' => ['$url = "amqp://127.0.0.1:$closedPort?call_timeout=0.3";', '', 'refused'],
            'a wrong password' => ['$url = "amqp://guest:wrong@127.0.0.1";', '', 'guest'],
            'a missing exchange' => ['$exchange = "no-such";', '', 'no-such'],
            'a bad property' => ['', '$handler->setExtraAttributes(["colour" => 1]);', 'colour'],
            'a processor that throws' => ['', "\$handler->pushProcessor($broken);", 'no tenant'],
            'a loop' => ["\$url = new VorpalBunny(\$url, options: ['headers' => $loops]);", '', 'while another'],
        ];
    }

    /** @dataProvider troubles */
    public function testTroubleGoesToTheErrorLogWithTheRecord(string $before, string $after, string $cause): void
    {
        $code = $before . self::logger() . $after . '$log->error("the record"); echo "went on";';
        $script = Php::start($code, $this->variables(self::url()) + ['closedPort' => Sandbox::freePort()]);

        self::assertSame([0, 'went on'], [$script->wait(), $script->output()], $script->errors());
        self::assertMatchesRegularExpression("/^.*$cause.*the record.*\n$/i", $script->errors());
    }

    public function testAnOutageDoesNotHoldUpEveryJobOfAWorker(): void
    {
        $proxy = new Proxy(self::port(Route::Amqp));
        $proxy->now(Proxy::HOLD);
        $code = self::logger() . 'for ($job = 0; $job < 100; $job++) { $log->info("job $job"); $log->reset(); }';

        $worker = Php::start($code, $this->variables(self::url(via: $proxy) . '?call_timeout=0.5'));

        self::assertSame(0, $worker->wait(15));
        self::assertSame(100, preg_match_all('/"job \d+"/', $worker->errors()));
    }

    /** Code that makes $handler and $log from variables(). */
    private static function logger(): string
    {
        return 'require "Monolog/autoload.php"; require $source;
            $log = new Monolog\Logger("app", [$handler = new VorpalBunny\Monolog\AmqpHandler($url, $exchange)]);';
    }

    private function variables(string $url): array
    {
        $source = (new \ReflectionClass(AmqpHandler::class))->getFileName();
        return ['source' => $source, 'url' => $url, 'exchange' => $this->exchange];
    }
}
