<?xml version="1.0"?>
<ruleset name="VorpalBunny">
    <file>.</file>
    <exclude-pattern type="relative">^(target|dist|vendor|crates)/*</exclude-pattern>
    <arg name="extensions" value="php"/>
    <arg value="s"/>

    <rule ref="PSR12"/>

    <!-- The class VorpalBunny is global, as it has been since 2011. -->
    <rule ref="PSR1.Classes.ClassDeclaration.MissingNamespace">
        <exclude-pattern>*/stubs/*</exclude-pattern>
    </rule>
</ruleset>
