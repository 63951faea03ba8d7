<?xml version="1.0"?>
<phpunit bootstrap="autoload.php" cacheResult="false" failOnRisky="true" failOnSkipped="true" failOnWarning="true"
         beStrictAboutOutputDuringTests="true">
    <testsuites>
        <testsuite name="VorpalBunny">
            <directory>.</directory>
        </testsuite>
    </testsuites>
</phpunit>
