<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Requests;

use VorpalBunny\Tests\Rig\{Php, Process};

/** A responder that is written with php-amqplib. */
final class Responder
{
    /** Answers with the request's body in capitals, and repeats its correlation id. */
    public const USUAL = '$reply(strtoupper($request->body), ["correlation_id" => $request->get("correlation_id")]);';

    /** @param string $code Gets $request, and $reply(string $body, array $properties = []). */
    public static function start(string $queue, string $code = self::USUAL): Process
    {
        $responder = Php::start(<<<'PHP'
            require $autoload;
            (new VorpalBunny\Tests\Rig\Observer())->onChannel(function ($channel) use ($queue, $code) {
                $respond = eval("return function (\$request, \$reply) { $code };");
                $channel->basic_consume($queue, no_ack: true, callback: fn ($request) => $respond(
                    $request,
                    fn (string $body, array $properties = []) => $channel->basic_publish(
                        new PhpAmqpLib\Message\AMQPMessage($body, $properties),
                        routing_key: $request->get('reply_to'),
                    ),
                ));
                echo "ready\n";
                $channel->consume();
            });
            PHP, ['autoload' => dirname(__DIR__) . '/autoload.php'] + compact('queue', 'code'));
        $responder->waitForOutput('ready');
        return $responder;
    }
}
