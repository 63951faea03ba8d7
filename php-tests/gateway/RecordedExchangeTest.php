<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Gateway;

use PhpAmqpLib\Message\AMQPMessage;
use VorpalBunny\Tests\Rig\{Observer, Recording};

/**
 * The requests that were recorded from the plugin, sent to the gateway byte for byte.
 *
 * @group one-stack
 */
final class RecordedExchangeTest extends GatewayTestCase
{
    private RpcClient $client;
    private Observer $vhost;

    protected function setUp(): void
    {
        // The recordings name their queues, so each test has a vhost to itself.
        self::broker()->admin()->addVhost($vhost = self::name('vhost'), 'guest');
        $this->vhost = new Observer(vhost: $vhost);
        $this->client = self::session(vhost: $vhost);
        $this->assertRepliesAsRecorded('queue.declare');
    }

    public function testPublishesAreAnsweredAndArriveAsRecorded(): void
    {
        $cases = [
            'publish', 'publish with every property', 'publish non-ASCII text', 'publish non-ASCII text, unescaped',
            'publish empty body', 'header float', 'headers as empty list',
        ];
        foreach ($cases as $case) {
            $this->assertRepliesAsRecorded($case);

            ['body_hex' => $body, 'properties' => $properties] = Recording::of($case)->arrived[0];
            $message = $this->vhost->only('test');
            self::assertSame(hex2bin($body), $message->getBody(), $case);
            self::assertEquals($properties + ['headers' => []], self::properties($message), $case);
        }
    }

    public function testTopologyAndTransactionsAreAnsweredAsRecorded(): void
    {
        $this->assertRepliesAsRecorded('queue.declare with arguments', 'exchange.declare', 'queue.bind', 'queue.purge');
        $this->assertRepliesAsRecorded('tx.select', 'publish in tx', 'tx.commit');
        self::assertConfirmed($this->client->publish('a.b', 'routed', 'events'));
        $this->assertRepliesAsRecorded('tx.commit', 'close');

        self::assertSame(['x', 'routed'], $this->vhost->bodies('test'));
    }

    public function testErrorsHaveTheRecordedShapeAndCode(): void
    {
        $cases = ['unknown AMQP method', 'channel.close refused', 'unknown procedure'];
        foreach ([...$cases, 'close', 'publish on closed session'] as $case) {
            [$recorded, $reply] = [Recording::of($case)->decodedReply(), $this->replay($case)];

            self::assertSame([array_keys($recorded), $recorded['id']], [array_keys($reply), $reply['id']], $case);
            self::assertSame($recorded['error']['code'] ?? null, $reply['error']['code'] ?? null, $case);
            self::assertSame([], array_diff_key($recorded['error'] ?? [], $reply['error'] ?? []), $case);
        }
        self::assertError(404, $reply, 'Service not found');
    }

    public function testOpenAndDescribeHaveTheRecordedShape(): void
    {
        foreach (['open', 'open, named params'] as $case) {
            self::assertMatchesRegularExpression('/^[0-9A-F]{32}$/i', $this->replay($case)['result']['service']);
        }

        $recorded = Recording::of('system.describe')->decodedReply()['result'];
        $description = $this->replay('system.describe')['result'];
        self::assertSame([], array_diff_key($recorded, $description));
        self::assertEquals([$recorded['name'], $recorded['procs']], [$description['name'], $description['procs']]);
        self::assertContains('cast', array_column($this->client->invoke('system.describe')['result']['procs'], 'name'));
    }

    public function testHeadersThatThePluginDamagedArriveWhole(): void
    {
        foreach (['header list and null', 'header 2^40', 'header non-ASCII name'] as $case) {
            $this->assertRepliesAsRecorded($case);

            self::assertEquals(Recording::of($case)->parameters()[3][2], Observer::headers($this->vhost->only('test')));
        }
    }

    public function testWhatThePluginLostInSilenceIsRefusedAndTheSessionGoesOn(): void
    {
        $refusals = [
            'publish to missing exchange' => [422, 'missing'],
            'mandatory, unroutable' => [422, 'nowhere'],
            'queue.declare passive, missing' => [422, 'absent'],
            '15 properties' => [400, '14'],
            'immediate flag' => [400, 'immediate'],
            'poll' => [405, 'AMQP'],
            'basic.consume' => [405, 'AMQP'],
            'basic.get, empty' => [405, 'AMQP'],
            'basic.ack' => [405, 'AMQP'],
        ];
        foreach ($refusals as $case => [$code, $cause]) {
            self::assertError($code, $this->replay($case), $cause);

            $this->assertRepliesAsRecorded('publish');
            self::assertSame(['Hello World!'], $this->vhost->bodies('test'), $case);
        }
    }

    private function replay(string $case): array
    {
        $recording = Recording::of($case);
        $response = $this->client->post(
            $recording->request,
            $recording->path === RpcClient::FACTORY ? $recording->path : null,
        );
        self::assertSame($recording->status, $response->status(), $case);
        return $response->json();
    }

    private function assertRepliesAsRecorded(string ...$cases): void
    {
        foreach ($cases as $case) {
            self::assertSame(Recording::of($case)->decodedReply(), $this->replay($case), $case);
        }
    }

    private static function properties(AMQPMessage $message): array
    {
        $properties = ['headers' => Observer::headers($message)] + $message->get_properties();
        unset($properties['application_headers']);
        return $properties;
    }
}
