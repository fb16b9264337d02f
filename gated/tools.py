"""What is known about each build tool: which calls are heavy, what to call them, and what they write."""

from __future__ import annotations

import os

from gated.lean import suppress


class Tool:
    """Each argument is a list of words, with spaces between them. In a word, `*` stands for any text."""

    def __init__(
        self,
        *,
        heavy: str = "",  # subcommands that build or test; `a/b` is `a` followed by `b`
        light: str = "",  # subcommands that are safe to show in a label, and never queue
        skip: str = "",  # options and targets that make any call a question, or endless
        valued: str = "",  # options whose value is the next argument
        many: bool = False,  # it takes several subcommands, or targets
        bare: bool = False,  # it builds when given none
        clusters: bool = False,  # `-sn` means `-s -n`
    ) -> None:
        self._words = (heavy, light, skip, valued)
        self.many, self.bare, self.clusters = many, bare, clusters

    def read(self, name: str, arguments: list[str]) -> Call:
        heavy, light, skip, valued = (words.split() for words in self._words)
        call = Call(name)
        words = []
        after_option = False
        rest = iter(_unclustered(arguments, valued) if self.clusters else arguments)
        for argument in rest:
            option, attached, value = argument.partition("=")
            word = argument.rpartition(":")[2]  # Gradle's are written :app:assembleDebug
            if argument == "--":
                break
            if option in valued:
                call.values.setdefault(option, []).append(value if attached else next(rest, ""))
            elif argument.startswith(("-", "+")):
                call.question |= option in skip
            elif not (attached or word.isdigit()):
                call.question |= _matches(word, skip)
                if not (self.bare and after_option) or _matches(word, heavy + light):  # or else that option's value
                    words.append(word)
            after_option = argument.startswith("-") and option not in valued
        if not self.many:
            pair = "/".join(words[:2])
            words = [pair] if pair in heavy or pair in light else words[:1]
        call.words = [word.replace("/", " ") for word in words if word in heavy or word in light]
        call.question |= words == ["test/list"] and "--skip-build" in arguments  # swift builds to list, unless told
        builds = any(word not in light and _matches(word, heavy) for word in words)
        call.heavy = not call.question and (builds or (self.bare and not words))
        return call


def _matches(word: str, patterns: list[str]) -> bool:
    parts = (pattern.partition("*") for pattern in patterns)
    return any(word.startswith(start) and word.endswith(end) if star else word == start for start, star, end in parts)


def _unclustered(arguments: list[str], valued: list[str]) -> list[str]:
    result = []
    for argument in arguments:
        while len(argument) > 2 and argument[0] == "-" and argument[1].isalpha():
            result.append(argument[:2])
            argument = argument[2:] if argument[:2] in valued else f"-{argument[2:]}"
        result.append(argument)
    return result


class Call:
    """One command line, understood as far as its tool is known."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.words: list[str] = []  # its known subcommands
        self.values: dict[str, list[str]] = {}
        self.question = False
        self.heavy = False

    @property
    def scheme(self) -> str:
        return (self.values.get("-scheme") or self.values.get("--scheme") or [""])[-1]

    @property
    def label(self) -> str:
        """Only words known to be harmless: any other argument may be a password."""
        return " ".join([self.name, *self.words[:3], self.scheme]).strip()

    def outputs(self) -> list[str]:
        """The paths that it writes."""
        if self.name != "xcodebuild":
            return []
        paths = [path for option in _XCODE_OUTPUTS.split() for path in self.values.get(option, [])]
        archives = self.values.get("-archivePath", [])
        paths += [f"{path.rstrip('/')}.xcarchive" for path in archives if path and ".xcarchive" not in path]
        if not (self.question or "-derivedDataPath" in self.values):  # then the project decides where it builds
            paths += self.values.get("-workspace") or self.values.get("-project") or _projects_here()
        return [path for path in paths if path]

    def simulators(self) -> list[str]:
        """The id, or else the name, of each device that it runs tests on."""
        if self.name != "xcodebuild" or self.question or {"test", "test-without-building"}.isdisjoint(self.words):
            return []
        found = []
        for destination in self.values.get("-destination", []):
            fields = {
                key.strip(): value.strip() for key, _, value in (f.partition("=") for f in destination.split(","))
            }
            if fields.get("platform") != "macOS":
                found.append(fields.get("id") or fields.get("name", ""))
        return [device for device in found if device]


def _projects_here() -> list[str]:
    with suppress(OSError):
        names = sorted(os.listdir())
        projects = [name for name in names if name.endswith((".xcworkspace", ".xcodeproj"))]
        return projects or [name for name in names if name == "Package.swift"]
    return []


_XCODE_OUTPUTS = "-derivedDataPath -archivePath -exportPath -resultBundlePath"
_HELP = "-h -help --help -version --version "
_GRADLE = Tool(
    heavy="build check test assemble* bundle* build* compile* test* lint* connected* *Test jar install*",
    light="tasks help projects properties dependencies clean buildEnvironment",
    skip=_HELP + "-? -v --status --stop -m --dry-run -t --continuous --debug-jvm run *Run",
    valued="-p --project-dir -x --exclude-task -g --gradle-user-home -I --init-script --tests --console --task "
    "--configuration --max-workers --dependency -P -D",
    many=True,
)
TOOLS = {
    "xcodebuild": Tool(
        heavy="build build-for-testing analyze archive test test-without-building docbuild install",
        light="clean installsrc",
        skip=_HELP + "-usage -license -list -showsdks -showBuildSettings -showBuildSettingsForIndex -showdestinations "
        "-showTestPlans -checkFirstLaunchStatus -runFirstLaunch -resolvePackageDependencies -find -find-executable "
        "-find-library -downloadPlatform -downloadAllPlatforms -importPlatform -downloadComponent -importComponent "
        "-deleteComponent -showComponent -prepareDeviceSupport -create-xcframework -dry-run -n",
        valued=_XCODE_OUTPUTS + " -project -workspace -scheme -target -configuration -destination -sdk -arch -jobs "
        "-destination-timeout -xcconfig -toolchain -exportOptionsPlist -xctestrun -testPlan -testProductsPath "
        "-only-testing -skip-testing -only-test-configuration -skip-test-configuration -testLanguage -testRegion "
        "-clonedSourcePackagesDirPath -packageCachePath -resultStreamPath -resultBundleVersion -enableCodeCoverage "
        "-enableAddressSanitizer -enableThreadSanitizer -enableUndefinedBehaviorSanitizer -parallel-testing-enabled "
        "-parallel-testing-worker-count -maximum-parallel-testing-workers -test-iterations -test-timeouts-enabled "
        "-maximum-concurrent-test-simulator-destinations -maximum-concurrent-test-device-destinations -scmProvider "
        "-default-test-execution-time-allowance -maximum-test-execution-time-allowance -collect-test-diagnostics "
        "-test-repetition-relaunch-enabled -authenticationKeyPath -authenticationKeyID -authenticationKeyIssuerID "
        "-packageAuthorizationProvider -localizationPath -exportLanguage -enablePerformanceTestsDiagnostics",
        many=True,
        bare=True,
    ),
    "swift": Tool(
        heavy="build test test/list",
        light="run package repl package/resolve package/update package/describe package/clean",
        skip=_HELP + "--show-bin-path --show-codecov-path --show-code-coverage-path --show-coverage-path",
        valued="-c --configuration --package-path --scratch-path --product --target --filter --skip -Xswiftc -Xcc "
        "-Xlinker -j --jobs -e",
    ),
    "fastlane": Tool(
        heavy="gym build_app build_ios_app build_mac_app scan run_tests snapshot capture_screenshots screengrab "
        "build test tests beta release ios/build ios/test ios/tests ios/beta ios/release mac/build mac/test "
        "android/build android/test android/beta android/release "
        "run/gym run/scan run/build_app run/run_tests",
        light="lanes list actions action env init docs match gym/init scan/init snapshot/init",
        skip=_HELP + "-v",
        valued="--env --scheme",
    ),
    "tuist": Tool(
        heavy="build test cache cache/warm xcodebuild/build xcodebuild/test xcodebuild/archive "
        "xcodebuild/build-for-testing xcodebuild/test-without-building",
        light="generate install run edit graph clean version cache/print-hashes",
        skip=_HELP + "--print-hashes",
        valued="-p --path -scheme",
    ),
    "flutter": Tool(
        heavy="build test drive build/ios build/ipa build/apk build/appbundle build/macos build/web",
        light="run attach doctor devices pub clean analyze",
        skip=_HELP + "--start-paused --config-only",
        valued="-d --device-id",
    ),
    "gradle": _GRADLE,
    "gradlew": _GRADLE,
    "mvnw": Tool(heavy="compile test package verify install deploy", light="clean", skip=_HELP + "-v", many=True),
    "cargo": Tool(
        heavy="build b check c test t bench clippy doc d install rustc rustdoc fix package publish "
        "nextest/run nextest/r",
        light="run r metadata tree fmt fetch add remove update search clean version help",
        skip=_HELP + "-V --list --explain",
        valued="-C -Z --config --color",
    ),
    "make": Tool(
        heavy="* all build test check install",
        light="clean distclean help",
        skip="-h --help -v --version -n --dry-run --just-print --recon -q --question "
        "run start dev dev-* serve* *server watch* logs up shell console repl",
        valued="-C --directory -f --file --makefile -I -o -W",
        clusters=True,
        many=True,
        bare=True,
    ),
    "ninja": Tool(
        heavy="* all test install",
        light="clean help",
        skip="-h --help --version -n -t",
        valued="-C -f -j -k -l -d -w",
        clusters=True,
        many=True,
        bare=True,
    ),
}
_XCRUN_VALUED = ("-sdk", "--sdk", "-toolchain", "--toolchain")
_XCRUN_QUESTIONS = ("-f", "-find", "--find", "-h", "--help", "--version")

# Swift Build and SwiftPM hash the whole environment into their cache keys. These tools run them, or start what does.
_HASHERS = (
    "xcodebuild xcrun swift swift-build swift-test swift-run swift-package swiftly "
    "fastlane tuist flutter carthage pod mint"
)
VARYING = ("GATE_JOB", "GATE_SLOT")  # what those must not be given
# Programs that run the rest of their line, each with its subcommands, and its options whose value is the next word.
_RUNNERS = {
    "arch": "-arch -d -e",
    "asdf": "exec",
    "bundle": "exec",
    "caffeinate": "",
    "env": "-u --unset -C --chdir -P",
    "fvm": "exec",
    "mise": "exec x -C --cd",
    "nice": "",
    "nohup": "",
    "rbenv": "exec",
    "stdbuf": "-i -o -e",
    "sudo": "-u --user -g --group",
    "time": "-o -f",
    "timeout": "-s --signal",
}


# These hand their work to a server, a virtual machine or a simulator.
_DELEGATORS = "gradle gradlew mvnd bazel bazelisk buck2 docker docker-compose podman nerdctl sbt nix simctl maestro"
_SIMULATOR_WORDS = "test test-without-building tests scan run_tests snapshot capture_screenshots drive"


def hashes_environment(command: list[str]) -> bool:
    """Whether a variable that differs between identical calls would cost this command its caches."""
    return _program(command) in _HASHERS.split()


def works_elsewhere(command: list[str]) -> bool:
    """Whether the command's own processes show little of what it costs. It may be a script that names the tool."""
    words = {os.path.basename(word) for argument in command for word in argument.split()}
    tests_on_a_device = words & {"xcodebuild", "fastlane", "tuist", "flutter"} and words & {*_SIMULATOR_WORDS.split()}
    return bool(tests_on_a_device or words & {*_DELEGATORS.split()})


def _program(command: list[str]) -> str:
    """The name of what runs in the end."""
    own: list[str] | None = None  # the latest runner's words
    words = iter(command)
    for word in words:
        name = os.path.basename(word)
        if own is not None and (word in own or _is_setting(word)):
            if word in own and word.startswith("-"):
                next(words, "")
        elif name in _RUNNERS:
            own = _RUNNERS[name].split()
        else:
            return name
    return ""


def _is_setting(word: str) -> bool:
    """An option, a variable, a number or time, or a version such as tuist@4."""
    return word.startswith("-") or "=" in word or "@" in os.path.basename(word) or word[:1].isdigit()


def read(command: list[str]) -> Call:
    name, arguments = os.path.basename(command[0]), command[1:]
    if name == "xcrun":
        while arguments and arguments[0].startswith("-") and arguments[0] not in _XCRUN_QUESTIONS:
            arguments = arguments[2 if arguments[0] in _XCRUN_VALUED else 1 :]
        if arguments and os.path.basename(arguments[0]) in TOOLS:
            return read(arguments)
    return TOOLS[name].read(name, arguments) if name in TOOLS else Call(name)


def by_own_rule(command: list[str], heavy: tuple[str, ...]) -> Call | None:
    """The call, if one of its words is among those that a user has listed as heavy."""
    rule = Tool(heavy=" ".join(heavy), skip=_HELP + "help", many=True, bare="*" in heavy)
    call = rule.read(os.path.basename(command[0]), command[1:])
    return call if call.heavy else None
