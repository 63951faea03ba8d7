<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Tls;

use VorpalBunny\Tests\Rig\Broker;
use VorpalBunny\Tests\Rig\Process;
use VorpalBunny\Tests\Rig\Sandbox;

/** Every Listener, on a running broker and on an Apache in front of a gateway. They end with this object. */
final class TlsServers
{
    private readonly Process $apache;

    public function __construct(private readonly Broker $broker, int $gatewayPort)
    {
        $this->allowExternal();
        array_map($this->openBrokerPort(...), Listener::cases());
        $this->apache = self::startTerminator($gatewayPort);
    }

    public function __destruct()
    {
        foreach (Listener::cases() as $listener) {
            $this->broker->evaluate("rabbit_networking:stop_tcp_listener({\"127.0.0.1\", {$listener->port('amqps')}})");
        }
    }

    private function allowExternal(): void
    {
        file_put_contents($plugins = "{$this->broker->directory}/plugins", "[rabbitmq_auth_mechanism_ssl].\n");
        $this->broker->evaluate("{ok, _, _} = rabbit_plugins:ensure(\"$plugins\"),
            application:set_env(rabbit, auth_mechanisms, ['PLAIN', 'AMQPLAIN', 'EXTERNAL']),
            application:set_env(rabbit, ssl_cert_login_from, common_name),
            application:set_env(rabbit, ssl_options, [{verify, verify_peer}])");
    }

    private function openBrokerPort(Listener $listener): void
    {
        ['certfile' => $certificate, 'keyfile' => $key] = Certificates::identity($listener->certificate());
        $authority = Certificates::of('ca');
        $options = match ($listener) {
            Listener::Mutual => '{verify, verify_peer}, {fail_if_no_peer_cert, true}',
            Listener::Tls12 => "{versions, ['tlsv1.2']}",
            default => '{verify, verify_none}',
        };
        $this->broker->evaluate("rabbit_networking:ensure_ssl(),
            ok = rabbit_networking:start_ssl_listener({\"127.0.0.1\", {$listener->port('amqps')}},
                [{certfile, \"$certificate\"}, {keyfile, \"$key\"}, {cacertfile, \"$authority\"}, $options], 2, 1)");
    }

    private static function startTerminator(int $gatewayPort): Process
    {
        $directory = Sandbox::newDirectory('terminator');
        $load = fn (string $module) => "LoadModule {$module}_module /usr/lib/apache2/modules/mod_$module.so\n";
        $authority = Certificates::of('ca');
        file_put_contents("$directory/apache.conf", [
            ...array_map($load, ['mpm_event', 'authz_core', 'ssl', 'proxy', 'proxy_http']),
            posix_geteuid() === 0 ? "User nobody\nGroup nogroup\n" : '',
            <<<CONF
                ServerName localhost
                DefaultRuntimeDir $directory
                PidFile apache.pid
                ErrorLog apache.log
                StartServers 1
                ProxyPass /rpc http://127.0.0.1:$gatewayPort/rpc
                ProxyPass /mounted/here http://127.0.0.1:$gatewayPort/rpc
                SSLCACertificateFile $authority
                SSLVerifyDepth 2

                CONF,
            ...array_map(self::virtualHost(...), Listener::cases()),
        ]);
        $apache = new Process(['/usr/sbin/apache2', '-d', $directory, '-f', 'apache.conf', '-DNO_DETACH']);
        $apache->waitForPort(Listener::Good->port('https'));
        return $apache;
    }

    private static function virtualHost(Listener $listener): string
    {
        ['certfile' => $certificate, 'keyfile' => $key] = Certificates::identity($listener->certificate());
        $address = "127.0.0.1:{$listener->port('https')}";
        $option = match ($listener) {
            Listener::Mutual => 'SSLVerifyClient require',
            Listener::Tls12 => 'SSLProtocol TLSv1.2',
            default => '',
        };
        return <<<CONF
            Listen $address https
            <VirtualHost $address>
                SSLEngine on
                SSLCertificateFile $certificate
                SSLCertificateKeyFile $key
                $option
            </VirtualHost>

            CONF;
    }
}
