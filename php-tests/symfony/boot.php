<?php

declare(strict_types=1);

// Loads Debian's Symfony and our classes, as an application's vendor/autoload.php would.

require_once 'Composer/InstalledVersions.php';
foreach (['Bundle/FrameworkBundle', 'Component/Console', 'Component/Yaml', 'Component/Messenger'] as $package) {
    require_once "Symfony/$package/autoload.php";
}
// An application that has removed ext-amqp cannot keep symfony/amqp-messenger either.
if (!getenv('WITHOUT_BRIDGE')) {
    require_once 'Symfony/Component/Messenger/Bridge/Amqp/autoload.php';
}
require_once dirname(__DIR__) . '/autoload.php';
