<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

/** What an operator would do with rabbitmqctl. */
final class BrokerAdmin
{
    public function __construct(private readonly Broker $broker)
    {
    }

    public function addUser(string $user, string $password): void
    {
        $this->call('rabbit_auth_backend_internal:add_user', $user, $password, 'rig');
        $this->permit($user);
    }

    public function changePassword(string $user, string $password): void
    {
        $this->call('rabbit_auth_backend_internal:change_password', $user, $password, 'rig');
    }

    public function permit(
        string $user,
        string $vhost = '/',
        string $configure = '.*',
        string $write = '.*',
        string $read = '.*',
    ): void {
        $this->call('rabbit_auth_backend_internal:set_permissions', $user, $vhost, $configure, $write, $read, 'rig');
    }

    /** Limits the routing keys that the user may publish with on a topic exchange. */
    public function permitTopics(string $user, string $exchange, string $write): void
    {
        $this->call('rabbit_auth_backend_internal:set_topic_permissions', $user, '/', $exchange, $write, '.*', 'rig');
    }

    public function addVhost(string $vhost, string $user): void
    {
        $this->call('rabbit_vhost:add', $vhost, 'rig');
        $this->permit($user, $vhost);
    }

    /** @return list<array{user: string, vhost: string, peer_port: int, heartbeat: int, name: ?string}> */
    public function connections(string $user): array
    {
        return $this->query('[#{user => User, vhost => Vhost, peer_port => Port, heartbeat => Heartbeat,
                name => case lists:keyfind(<<"connection_name">>, 1, Client) of {_, _, N} -> N; _ -> null end}
            || {_, [User, Vhost, Port, Heartbeat, Client]} <- '
            . self::connectionsOf($user, 'vhost, peer_port, timeout, client_properties') . ']');
    }

    public function closeConnections(string $user): void
    {
        $this->broker->evaluate('[rabbit_networking:close_connection(Pid, "closed by the test") || {Pid, _} <- '
            . self::connectionsOf($user, 'vhost') . ']');
    }

    /** @return list<string> Those of the default vhost. */
    public function queues(): array
    {
        return $this->query('[Name || {resource, <<"/">>, queue, Name} <- rabbit_amqqueue:list_names()]');
    }

    /** @return array<string, mixed> The arguments that a queue of the default vhost was declared with. */
    public function queueArguments(string $queue): array
    {
        return $this->query('begin
            {ok, Queue} = rabbit_amqqueue:lookup(rabbit_misc:r(<<"/">>, queue, ' . self::binary($queue) . ')),
            maps:from_list([{Name, Value} || {Name, _, Value} <- amqqueue:get_arguments(Queue)])
        end');
    }

    /** Applies to the queues of the default vhost whose names start with $prefix, which also names it. */
    public function setPolicy(string $prefix, array $definition): void
    {
        $arguments = array_map(self::binary(...), ['/', $prefix, "^$prefix", json_encode($definition)]);
        $this->broker->evaluate('ok = rabbit_policy:parse_set(' . implode(', ', $arguments)
            . ', <<"0">>, <<"queues">>, <<"rig">>)');
    }

    public function limitConnections(string $vhost, int $most): void
    {
        $this->call('rabbit_vhost_limit:parse_set', $vhost, json_encode(['max-connections' => $most]), 'rig');
    }

    /** Runs $action with these of rabbitmq.conf's settings, which apply to the channels that open meanwhile. */
    public function withSettings(array $settings, callable $action): void
    {
        $before = [];
        foreach ($settings as $name => $value) {
            $before[$name] = $this->broker->evaluate("application:get_env(rabbit, $name, infinity)");
            $this->broker->evaluate("application:set_env(rabbit, $name, $value)");
        }
        try {
            $action();
        } finally {
            foreach ($before as $name => $value) {
                $this->broker->evaluate("application:set_env(rabbit, $name, $value)");
            }
        }
    }

    /** Runs $action while a classic queue of the default vhost answers nothing. */
    public function whileStalled(string $queue, callable $action): void
    {
        $pid = 'amqqueue:get_pid(element(2, rabbit_amqqueue:lookup(rabbit_misc:r(<<"/">>, queue, '
            . self::binary($queue) . '))))';
        $this->broker->evaluate("sys:suspend($pid)");
        try {
            $action();
        } finally {
            $this->broker->evaluate("sys:resume($pid)");
        }
    }

    /** @param 'memory'|'disk' $resource */
    public function raiseAlarm(string $resource = 'memory'): void
    {
        $this->broker->evaluate(
            "rabbit_alarm:set_alarm({{resource_limit, $resource, node()}, []}), rabbit_alarm:get_alarms()",
        );
    }

    public function clearAlarm(string $resource = 'memory'): void
    {
        $this->broker->evaluate(
            "rabbit_alarm:clear_alarm({resource_limit, $resource, node()}), rabbit_alarm:get_alarms()",
        );
    }

    private function call(string $function, string ...$arguments): void
    {
        $this->broker->evaluate("ok = $function(" . implode(', ', array_map(self::binary(...), $arguments)) . ')');
    }

    private function query(string $expression): array
    {
        $quoted = $this->broker->evaluate("binary_to_list(base64:encode(rabbit_json:encode($expression)))");
        return json_decode(base64_decode(trim($quoted, '"')), true, flags: JSON_THROW_ON_ERROR);
    }

    /** A connection may end between being listed and being asked, hence the catch. */
    private static function connectionsOf(string $user, string $items): string
    {
        return "[{Pid, [Value || {_, Value} <- Info]} || Pid <- rabbit_networking:local_connections(),
            [{user, Owner} | _] = Info <- [catch rabbit_reader:info(Pid, [user, $items])],
            Owner =:= " . self::binary($user) . ']';
    }

    private static function binary(string $bytes): string
    {
        return '<<' . implode(',', unpack('C*', $bytes)) . '>>';
    }
}
