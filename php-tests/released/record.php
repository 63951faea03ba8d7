<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Released;

// Prints the queues and copies that the loaded build stores. Run it once for each release that changes them:
//     scripts/sandbox php php-tests/released/record.php > php-tests/released/formats/COMMIT.json

use PhpAmqpLib\Message\AMQPMessage;
use PhpAmqpLib\Wire\AMQPTable;
use VorpalBunny\{Delivery, Dispatcher};
use VorpalBunny\Tests\Rig\{Broker, Observer};

require dirname(__DIR__) . '/autoload.php';

$broker = (new Broker())->start();
$observer = new Observer();
$seen = [];
$events = (new Dispatcher(new \VorpalBunny($broker->url())))->on('order.*', function (Delivery $job) use (&$seen) {
    $seen[$job->body] = ['exchange' => $job->exchange, 'routing_key' => $job->routing_key];
    $seen[$job->body]['properties'] = json_decode(json_encode($job->properties), true);
    match (strtok($job->body, ',')) {
        'rejected' => $job->reject(false),
        'invalid' => throw new \InvalidArgumentException('No such order'),
        'failed' => throw new \RuntimeException('The database is down'),
    };
});
$events->declare('orders');
// What expires here reaches the queue with an x-death header of its own.
$observer->declareQueue('upstream', [
    'x-message-ttl' => 0, 'x-dead-letter-exchange' => 'events', 'x-dead-letter-routing-key' => 'order.late',
]);

$message = fn (string $body) => new AMQPMessage($body, [
    'content_type' => 'text/plain', 'content_encoding' => 'utf-8', 'delivery_mode' => 2, 'priority' => 3,
    'correlation_id' => 'c-7', 'reply_to' => 'answers', 'expiration' => '600000', 'message_id' => md5($body),
    'timestamp' => 1_700_000_000, 'type' => 'order', 'user_id' => 'guest', 'app_id' => 'shop',
    'application_headers' => new AMQPTable(['tenant' => 'north', 'tags' => ['gift', 2], 'CC' => ['audit']]),
]);
$observer->publish('order.paid', array_map($message, ['rejected', 'invalid', 'failed']), 'events');
$observer->publish('upstream', [$message('failed, after it expired elsewhere')]);
$events->listen('orders', retry: [1], limit: 4, seconds: 10, on_error: fn () => null);

$argumentsOf = function (string $queue) use ($broker): array {
    $json = $broker->evaluate(<<<ERLANG
        {ok, Queue} = rabbit_amqqueue:lookup(rabbit_misc:r(<<"/">>, queue, <<"$queue">>)),
        Symbols = #{longstr => <<"S">>, long => <<"l">>, signedint => <<"I">>, bool => <<"t">>},
        binary_to_list(rabbit_json:encode(maps:from_list(
            [{Name, [maps:get(Type, Symbols), Value]} || {Name, Type, Value} <- amqqueue:get_arguments(Queue)])))
        ERLANG);
    return json_decode(json_decode($json), true, flags: JSON_THROW_ON_ERROR);
};

$format = [];
foreach (['orders.wait.1000', 'orders.dead', 'orders'] as $queue) {
    foreach ($observer->drain($queue) as $copy) {
        $properties = $copy->get_properties();
        // The broker adds its counts as it delivers.
        $headers = TypedTable::export($properties['application_headers']);
        unset($properties['application_headers'], $headers['x-delivery-count'], $headers['x-acquired-count']);
        $format['copies'][] = ['queue' => $queue, 'body' => $copy->getBody()] + compact('properties', 'headers')
            + ['handler_saw' => $seen[$copy->getBody()]];
    }
}
foreach (['orders.wait.1000', 'orders.dead', 'orders'] as $queue) {
    $format['queues'][$queue] = $argumentsOf($queue);
}
$json = json_encode($format, JSON_PRETTY_PRINT | JSON_THROW_ON_ERROR);
// Each typed scalar goes on one line.
echo preg_replace('/\[\s+("\w"),\s+([^\[{\n]+)\s+\]/', '[$1, $2]', $json), "\n";
