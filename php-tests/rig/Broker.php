<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

/**
 * A throwaway node of the sandbox's RabbitMQ. It runs until stop() or the end of the sandbox, so a
 * later run in the same sandbox finds it up.
 */
final class Broker
{
    /** RabbitMQ 4's default, set on every stack. */
    public const MAX_MESSAGE_SIZE = 16 << 20;

    private const COOKIE = 'vorpal-bunny';

    public readonly string $node;
    public readonly string $directory;

    /**
     * @param string $config Further lines of rabbitmq.conf, such as a TLS listener.
     * @param string $erlangFlags For the settings that rabbitmq.conf lacks on some release.
     */
    public function __construct(
        public readonly int $port = 5672,
        private readonly string $config = '',
        private readonly string $erlangFlags = '',
    ) {
        $this->node = "rabbit$port@localhost";
        $this->directory = Sandbox::directory("broker-$port");
    }

    /**
     * @param list<int> $ports
     * @return list<self> Running nodes of one cluster.
     */
    public static function cluster(array $ports, string $config = '', string $erlangFlags = ''): array
    {
        $nodes = array_map(fn (int $port) => new self($port, $config, $erlangFlags), $ports);
        try {
            self::join($nodes);
        } catch (\RuntimeException $failure) {
            // On a busy machine a join of RabbitMQ 4.2 fails now and then. It may have left the first node
            // with a member that never came, so all begin again.
            fwrite(STDERR, "Forming the cluster again. {$failure->getMessage()}\n");
            foreach ($nodes as $node) {
                $node->stop(SIGKILL);
                Process::run(['rm', '-rf', "$node->directory/data"]);
            }
            self::join($nodes);
        }
        return $nodes;
    }

    /** Starts it unless it is running, without waiting. */
    public function launch(): self
    {
        if ($this->pid() === null) {
            $this->writeConfiguration();
            @unlink("$this->directory/pid");
            Process::run(
                ['setsid', '--fork', 'sh', '-c', 'cd && echo $$ >pid && exec rabbitmq-server >>log 2>&1'],
                $this->environment(),
            );
            Wait::until($this->pid(...), 'the broker to be launched');
        }
        return $this;
    }

    /** Starts it unless it is running, and waits until it takes connections. */
    public function start(): self
    {
        $this->launch();
        Wait::until(fn () => Sandbox::isListening($this->port) || !$this->pid(), 'the broker to listen', 120);
        $this->pid() ?? throw new \RuntimeException("The broker did not start:\n" . $this->log());
        $this->evaluate('rabbit:await_startup()');
        return $this;
    }

    public function stop(int $signal = SIGTERM): void
    {
        $this->signal($signal);
        Wait::until(fn () => $this->pid() === null, 'the broker to end', 60);
    }

    public function restart(): void
    {
        $this->stop();
        $this->start();
    }

    public function signal(int $signal): void
    {
        $pid = $this->pid();
        $pid && posix_kill($pid, $signal);
    }

    /** The Erlang VM's, or null when it is not running. */
    public function pid(): ?int
    {
        $pid = (int) @file_get_contents("$this->directory/pid");
        return $pid && posix_kill($pid, 0) ? $pid : null;
    }

    public function url(string $user = 'guest', string $password = 'guest'): string
    {
        return "amqp://$user:$password@127.0.0.1:$this->port";
    }

    public function log(): string
    {
        return file_get_contents("$this->directory/log");
    }

    public function admin(): BrokerAdmin
    {
        return new BrokerAdmin($this);
    }

    /** Runs Erlang expressions on the node, in milliseconds where rabbitmqctl takes a second. */
    public function evaluate(string $expressions): string
    {
        $call = ['erl_call', '-sname', $this->node, '-c', self::COOKIE, '-R', '-e', '-fetch_stdout', '-no_result_term'];
        $output = Process::run($call, input: "io:format(\"~p finished\", [begin $expressions end]).\n");
        if (!str_ends_with($output, ' finished')) {
            throw new \RuntimeException("The broker could not evaluate $expressions\n$output");
        }
        return substr($output, 0, -strlen(' finished'));
    }

    public function rabbitmqctl(string ...$arguments): string
    {
        return Process::run(['rabbitmqctl', '--quiet', ...$arguments], $this->environment());
    }

    /** @param list<self> $nodes */
    private static function join(array $nodes): void
    {
        array_map(fn (self $node) => $node->launch(), $nodes);
        array_map(fn (self $node) => $node->start(), $nodes);
        foreach (array_slice($nodes, 1) as $node) {
            $node->evaluate("rabbit:stop(), ok = case code:ensure_loaded(rabbit_db_cluster) of
                {module, Cluster} -> Cluster:join('{$nodes[0]->node}', disc);
                _ -> rabbit_mnesia:join_cluster('{$nodes[0]->node}', disc)
            end, rabbit:start()");
            $node->start();
        }
    }

    private function writeConfiguration(): void
    {
        $maxMessageSize = self::MAX_MESSAGE_SIZE;
        file_put_contents("$this->directory/rabbitmq.conf", <<<CONF
            listeners.tcp.default = 127.0.0.1:$this->port
            tcp_listen_options.backlog = 4096
            tcp_listen_options.nodelay = true
            max_message_size = $maxMessageSize
            log.console = true
            log.file = false
            $this->config

            CONF);
        file_put_contents("$this->directory/plugins", "[].\n");
        touch("$this->directory/env.conf");
        if (!is_file($cookie = "$this->directory/.erlang.cookie")) {
            file_put_contents($cookie, self::COOKIE);
            chmod($cookie, 0400);
        }
    }

    private function environment(): array
    {
        return [
            'HOME' => $this->directory,
            'LC_ALL' => 'C.UTF-8',
            'ERL_EPMD_ADDRESS' => '127.0.0.1',
            'RABBITMQ_NODENAME' => $this->node,
            'RABBITMQ_DIST_PORT' => (string) ($this->port % 2000 + 30000),
            'RABBITMQ_CONF_ENV_FILE' => "$this->directory/env.conf",
            'RABBITMQ_CONFIG_FILE' => "$this->directory/rabbitmq.conf",
            'RABBITMQ_ADVANCED_CONFIG_FILE' => "$this->directory/advanced.config",
            'RABBITMQ_ENABLED_PLUGINS_FILE' => "$this->directory/plugins",
            'RABBITMQ_MNESIA_BASE' => "$this->directory/data",
            'RABBITMQ_LOG_BASE' => $this->directory,
            // Makes the start script exec the VM, which so keeps the script's pid.
            'RABBITMQ_ALLOW_INPUT' => 'true',
            // Idle schedulers would otherwise spin.
            'RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS' => '-noinput +sbwt none +sbwtdcpu none +sbwtdio none'
                . " -kernel inet_dist_use_interface {127,0,0,1} $this->erlangFlags",
        ];
    }
}
