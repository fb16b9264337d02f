"""Gradle and Maven. Plugins add tasks of any name, so all queue but those that are known to be light or endless."""

import os

from gated.lean import replace
from gated.tools.tool import HELP, Tool

# Their scripts end by becoming java, with one of these as the class or the start of the jar's name.
_MAINS = {
    "org.gradle.wrapper.GradleWrapperMain": "gradlew",
    "gradle-wrapper": "gradlew",
    "org.gradle.launcher.GradleMain": "gradle",
    "gradle-gradle-cli-main": "gradle",
    "org.apache.maven.wrapper.MavenWrapperMain": "mvnw",
    "org.codehaus.plexus.classworlds.launcher.Launcher": "mvn",
}
_JAVA_VALUED = "-cp -classpath --class-path -p --module-path --add-opens --add-exports --add-modules"


def started(arguments: list[str]) -> list[str]:
    """Returns what java runs."""
    rest = iter(arguments)
    for argument in rest:
        if argument in _JAVA_VALUED.split():
            next(rest, "")
        elif not argument.startswith(("-", "@")):
            return [name, *rest] if (name := tool_of(argument)) else []
    return []


def tool_of(main: str) -> str:
    """Returns the tool that has this main class or jar, or ""."""
    return next((tool for start, tool in _MAINS.items() if os.path.basename(main).startswith(start)), "")


_GRADLE = Tool(
    heavy="* build* check* test* *Test assemble* bundle* compile* lint* connected* jar install* publish* "
    "publishToMavenLocal nativeBuild nativeCompile",
    light="tasks help projects properties dependencies dependencyInsight buildEnvironment clean* init wrapper "
    "components model outgoingVariants resolvableConfigurations javaToolchains dependentComponents signingReport "
    "androidDependencies sourceSets kotlinDslAccessorsReport updateDaemonJvm uninstall* printVersion",
    endless="bootTestRun quarkusTest",
    skip=HELP + "-? -v --status --stop --foreground -m --dry-run --task-graph -t --continuous --debug-jvm",
    valued="-p --project-dir -x --exclude-task -g --gradle-user-home -I --init-script -b --build-file -c "
    "--settings-file --include-build --project-cache-dir --warning-mode --priority --console --max-workers -P -D "
    "--project-prop --system-prop -F --dependency-verification -M --write-verification-metadata --update-locks "
    "--tests --task --group --args --configuration --dependency --variant --gradle-version --distribution-type "
    "--gradle-distribution-url --gradle-distribution-sha256-sum --type --dsl --test-framework --project-name "
    "--package --java-version --into",
    many=True,
    scoped=True,
    elsewhere="*",
)
_MAVEN = Tool(
    heavy="* compile test-compile test package integration-test verify install deploy site",
    light="clean validate initialize help:* *:help dependency:* versions:* archetype:* wrapper:* enforcer:* *:stop",
    endless="exec:java* exec:exec* *:devmode quarkus:test spring-boot:test-run",
    skip=HELP + "-v --status --stop -emp --encrypt-master-password -ep --encrypt-password",
    valued="-f --file -pl --projects -P --activate-profiles -s --settings -gs --global-settings -t --toolchains "
    "-T --threads -rf --resume-from -l --log-file -D --define -b --builder --color",
    many=True,
    incremental=True,
)
TOOLS = {
    "gradle": _GRADLE,
    "gradlew": _GRADLE,
    "mvn": _MAVEN,
    "mvnw": _MAVEN,
    "mvnd": replace(_MAVEN, elsewhere="*"),
    "sbt": Tool(
        heavy="*compile test* *test *testOnly *testQuick package assembly",
        endless="~* *run shell",
        skip=HELP,
        many=True,
        elsewhere="*",
        expand=lambda arguments: [each.partition(" ")[0] for each in arguments],  # a task and its own arguments are one
    ),
}
