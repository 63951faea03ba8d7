<?php

declare(strict_types=1);

namespace VorpalBunny\Tests\Rig;

/** Apache's prefork server with mod_php. */
final class Apache extends WebServer
{
    /** @param string $page As page() returned it. */
    public function get(string $page, array $query = []): string
    {
        $url = "http://127.0.0.1:$this->port/" . basename($page) . '?' . http_build_query($query);
        return file_get_contents($url, context: stream_context_create(['http' => ['ignore_errors' => true]]));
    }

    protected function configure(): array
    {
        $modules = '/usr/lib/apache2/modules';
        $version = Sandbox::webPhpVersion();
        $account = posix_geteuid() === 0 ? "User nobody\nGroup nogroup" : '';
        file_put_contents("$this->directory/apache.conf", <<<CONF
            LoadModule mpm_prefork_module $modules/mod_mpm_prefork.so
            LoadModule authz_core_module $modules/mod_authz_core.so
            LoadModule php_module $modules/libphp$version.so
            ServerName localhost
            Listen 127.0.0.1:$this->port
            $account
            DefaultRuntimeDir $this->directory
            PidFile apache.pid
            ErrorLog apache.log
            DocumentRoot $this->directory
            SetHandler application/x-httpd-php
            StartServers $this->workers
            MinSpareServers $this->workers
            MaxRequestWorkers $this->workers
            CONF);
        // NO_DETACH gives it a process group of its own, which it signals as a whole when it stops.
        return ['/usr/sbin/apache2', '-d', $this->directory, '-f', 'apache.conf', '-DNO_DETACH'];
    }
}
