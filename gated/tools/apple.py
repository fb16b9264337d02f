"""Apple's tools, and those that drive them."""

import os

from gated.lean import suppress
from gated.tools import Call, simulators
from gated.tools.native import is_cmakes_own
from gated.tools.tool import HELP, Tool, folders_with

_OUTPUTS = "-derivedDataPath -archivePath -exportPath -resultBundlePath -clonedSourcePackagesDirPath"
_ROOTS = ("OBJROOT", "SYMROOT", "DSTROOT", "CONFIGURATION_BUILD_DIR")
_DRIVERS = ("WebDriverAgentRunner", "maestro-driver-ios")
_PREBUILT = {"test-without-building", "-exportArchive", "-exportNotarizedApp"}


def started(arguments: list[str]) -> list[str]:
    """Returns what xcrun runs."""
    while arguments and arguments[0].startswith("-"):
        if arguments[0] in ("-f", "-find", "--find", "-h", "--help", "--version"):
            return []
        arguments = arguments[2 if arguments[0].lstrip("-") in ("sdk", "toolchain") else 1 :]
    return arguments


def _xcode_passes(call: Call) -> bool:
    """Appium's and Maestro's drivers are servers that run as a test, for as long as their device is driven."""
    names = (os.path.basename(call.value(option)) for option in ("-scheme", "-xctestrun"))
    serves = any(name.startswith(_DRIVERS) for name in names) and not simulators.TESTS.isdisjoint(call.words)
    return serves or is_cmakes_own(call)


def _without_a_bare_sdk(arguments: list[str]) -> list[str]:
    """`-sdk` has no value in `-sdk -version`."""
    pairs = zip(arguments, [*arguments[1:], "-"], strict=False)
    return [word for word, after in pairs if word != "-sdk" or not after.startswith("-")]


def _xcode_outputs(call: Call) -> list[str]:
    paths = [path for option in _OUTPUTS.split() for path in call.options.get(option, [])]
    if (archive := call.value("-archivePath")) and ".xcarchive" not in archive:
        paths.append(f"{archive.rstrip('/')}.xcarchive")
    if call.words and _PREBUILT.issuperset(call.words):
        return paths
    if "build-for-testing" in call.words:
        paths.append(call.value("-testProductsPath"))
    project = call.value("-workspace", "-project")
    home = os.path.dirname(project.rstrip("/"))  # where a relative setting starts
    paths += [os.path.join(home, root) for root in map(call.value, _ROOTS) if root]
    if not call.has("-derivedDataPath"):  # then the project decides where it builds
        paths += [project] if project else _projects_here()
    return paths


def _projects_here() -> list[str]:
    with suppress(OSError):
        names = sorted(os.listdir())
        projects = [name for name in names if name.endswith((".xcworkspace", ".xcodeproj"))]
        return projects or [name for name in names if name == "Package.swift"]
    return []


def _swift_outputs(call: Call) -> list[str]:
    if named := os.environ.get("SWIFTPM_BUILD_DIR") or call.value("--scratch-path", "--build-path"):
        return [named]
    return [f"{root}/.build" for root in folders_with("Package.swift", call.value("--package-path"))[:1]]


def _xcode_is_unbuilt(call: Call) -> bool:
    derived_data = call.value("-derivedDataPath")
    return bool(derived_data) and not os.path.exists(f"{derived_data}/Build")


def _xcode_chooses_the_folder(call: Call) -> bool:
    is_a_project = any(path.rstrip("/").endswith((".xcodeproj", ".xcworkspace")) for path in _xcode_outputs(call))
    return is_a_project and not call.has("-derivedDataPath")


def _swift_is_unbuilt(call: Call) -> bool:
    """Resolving a package makes its build folder too. Only a build leaves a database there, or Swift Build's `out`."""
    folders = _swift_outputs(call)
    return bool(folders) and not any(
        os.path.exists(f"{folders[0]}/{name}") for name in ("build.db", "debug", "release", "out")
    )


TOOLS = {
    "xcodebuild": Tool(
        heavy="build build-for-testing analyze archive test test-without-building docbuild install -exportArchive "
        "-exportNotarizedApp -exportLocalizations -importLocalizations",
        light="installsrc",
        chores="clean -resolvePackageDependencies",
        skip=HELP + "-usage -license -list -showsdks -showBuildSettings -showBuildSettingsForIndex -showdestinations "
        "-showTestPlans -checkFirstLaunchStatus -runFirstLaunch -find -find-executable -find-library "
        "-downloadPlatform -downloadAllPlatforms -importPlatform -downloadComponent -importComponent "
        "-deleteComponent -showComponent -prepareDeviceSupport -create-xcframework -convert-project -dry-run -n",
        valued=_OUTPUTS + " -project -workspace -scheme -target -configuration -destination -sdk -arch -jobs "
        "-destination-timeout -xcconfig -toolchain -exportOptionsPlist -xctestrun -testPlan -testProductsPath "
        "-only-testing -skip-testing -only-test-configuration -skip-test-configuration -testLanguage -testRegion "
        "-packageCachePath -resultStreamPath -resultBundleVersion -enableCodeCoverage "
        "-enableAddressSanitizer -enableThreadSanitizer -enableUndefinedBehaviorSanitizer -parallel-testing-enabled "
        "-parallel-testing-worker-count -maximum-parallel-testing-workers -test-iterations -test-timeouts-enabled "
        "-maximum-concurrent-test-simulator-destinations -maximum-concurrent-test-device-destinations -scmProvider "
        "-default-test-execution-time-allowance -maximum-test-execution-time-allowance -collect-test-diagnostics "
        "-test-repetition-relaunch-enabled -authenticationKeyPath -authenticationKeyID -authenticationKeyIssuerID "
        "-packageAuthorizationProvider -localizationPath -exportLanguage -enablePerformanceTestsDiagnostics",
        many=True,
        bare=True,
        incremental=True,
        expand=_without_a_bare_sdk,
        passes=_xcode_passes,
        outputs=_xcode_outputs,
        is_unbuilt=_xcode_is_unbuilt,
        builds_out_of_sight=_xcode_chooses_the_folder,
        devices=simulators.of_xcodebuild,
    ),
    "swift": Tool(
        heavy="build run test test/list package/generate-documentation package/plugin/generate-documentation "
        "package/diagnose-api-breaking-changes package/dump-symbol-graph package/benchmark package/archive "
        "package/experimental-install package/migrate",
        light="package repl test/last package/resolve package/update package/describe package/benchmark/list",
        chores="package/clean package/reset",
        skip=HELP + "--show-bin-path --show-codecov-path --show-code-coverage-path --show-coverage-path",
        valued="-c --configuration --package-path --scratch-path --build-path --cache-path --product --target "
        "--filter --skip -Xswiftc -Xcc -Xcxx -Xlinker -j --jobs -e --triple --swift-sdk --arch "
        "--allow-writing-to-directory --allow-network-connections",
        incremental=True,
        passes=lambda call: call.words in (["test list"], ["run"]) and call.has("--skip-build", "--repl"),
        has_a_run=True,
        outputs=_swift_outputs,
        is_unbuilt=_swift_is_unbuilt,
    ),
    "fastlane": Tool(
        heavy="gym build_app build_ios_app build_mac_app scan run_tests snapshot capture_screenshots screengrab "
        "build test tests beta release ios/build ios/test ios/tests ios/beta ios/release mac/build mac/test "
        "android/build android/test android/beta android/release "
        "run/gym run/scan run/build_app run/run_tests",
        light="lanes list actions action env init docs match gym/init scan/init snapshot/init",
        tasks="*",
        skip=HELP + "-v",
        valued="--env --scheme",
        elsewhere="test tests scan run_tests snapshot capture_screenshots",
    ),
    "tuist": Tool(
        heavy="build test cache cache/warm xcodebuild/build xcodebuild/test xcodebuild/archive "
        "xcodebuild/build-for-testing xcodebuild/test-without-building",
        light="generate install run edit graph clean version cache/print-hashes",
        skip=HELP + "--print-hashes",
        valued="-p --path -scheme",
        incremental=True,
        elsewhere="test test-without-building",
    ),
    "flutter": Tool(
        heavy="analyze build test drive build/ios build/ipa build/apk build/appbundle build/macos build/web "
        "pub/run/build_runner/build pub/run/build_runner/test packages/pub/run/build_runner/build",
        light="run attach doctor devices pub clean",
        skip=HELP + "--start-paused --config-only --watch",
        valued="-d --device-id",
        incremental=True,
        elsewhere="test drive",
    ),
    "swiftlint": Tool(
        heavy="* lint analyze",
        light="version rules reporters docs generate-docs baseline help",
        skip=HELP + "--use-stdin",
        valued="--config --reporter --path --baseline",
        bare=True,
    ),
    "simctl": simulators.SIMCTL,
    "maestro": Tool(heavy="test", skip=HELP + "-c --continuous", valued="--device --udid -p --platform", elsewhere="*"),
}
