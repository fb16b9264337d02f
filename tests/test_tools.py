"""What is known about build tools, and the locks that follow from it."""

import shlex

import pytest

from gated import tools
from tests.world import until


def read(line):
    return tools.read(shlex.split(line))


@pytest.mark.parametrize(
    ("line", "label"),
    [
        ("/usr/bin/xcodebuild -scheme test clean archive KEY=secret", "xcodebuild clean archive test"),
        ("xcrun --sdk iphoneos xcodebuild test -scheme App", "xcodebuild test App"),
        ("swift build -c release", "swift build"),
        ("cargo +nightly --color never test secret", "cargo test"),
        ("fastlane ios beta password:secret", "fastlane ios beta"),
        ("./gradlew testSecret build", "gradlew build"),
        ("make secret", "make"),
        ("deploy.sh secret", "deploy.sh"),
    ],
)
def test_a_label_has_only_harmless_words(line, label):
    assert read(line).label == label


@pytest.mark.parametrize(
    ("line", "paths"),
    [
        ("xcodebuild -derivedDataPath dd -resultBundlePath r -project P.xcodeproj", ["dd", "r"]),
        ("xcodebuild archive -archivePath a -workspace W.xcworkspace", ["a", "a.xcarchive", "W.xcworkspace"]),
        ("xcodebuild -exportArchive -archivePath a.xcarchive -exportPath e", ["a.xcarchive", "e", "Here.xcodeproj"]),
        ("xcodebuild", ["Here.xcodeproj"]),
        ("xcodebuild -resolvePackageDependencies -derivedDataPath dd", ["dd"]),
        ("xcodebuild -list", []),
        ("echo -derivedDataPath dd", []),
    ],
)
def test_outputs(line, paths, tmp_path, monkeypatch):
    (tmp_path / "Here.xcodeproj").mkdir()
    monkeypatch.chdir(tmp_path)
    assert read(line).outputs() == paths


@pytest.mark.parametrize(
    ("line", "devices"),
    [
        ("xcodebuild test -destination 'platform=iOS Simulator,name=iPhone 17,id=U-1'", ["U-1"]),
        ("xcodebuild test-without-building -destination 'name=iPad, OS=26' -destination id=U-2", ["iPad", "U-2"]),
        ("xcodebuild build -destination id=U-1", []),
        ("xcodebuild test -destination platform=macOS", []),
    ],
)
def test_simulators(line, devices):
    assert read(line).simulators() == devices


def test_xcodebuild_locks_its_project_and_simulator_but_not_other_worktrees(either):
    either.open(slots=4, more='[pools]\nsims = ["U-1", "U-2"]')
    either.on_path("xcodebuild", '[ -z "$HOLD" ] || { echo "build in" >> "$LOG"; exec sleep 99; }; echo "$*"')
    for name in "ab":
        (either.root / name / "App.xcodeproj").mkdir(parents=True)
    holder = either.spawn(
        ["gate-run", "xcodebuild", "test", "-destination", "id=U-1"], {"HOLD": "1"}, cwd=either.root / "a"
    )
    until(lambda: either.starts)

    def attempt(folder, line):
        result = either.run("gate-run", "--timeout", "0", *line.split(), cwd=either.root / folder)
        return result.stdout.strip() or result.returncode

    assert attempt("a", "xcodebuild build") == attempt("b", "xcodebuild test -destination id=u-1") == 75
    assert attempt("b", "xcodebuild build") == "build"
    assert attempt("a", "xcodebuild -derivedDataPath mine") == "-derivedDataPath mine"
    assert attempt("b", "--pool sims xcodebuild test -destination id={sims}") == "test -destination id=U-2"
    assert attempt("a", "--protect App.xcodeproj --if-busy skip --skip-exit 0 true") == 75
    assert attempt("a", "--protect App.xcodeproj --if-busy replace true") == 75
    assert holder.poll() is None and len(either.status()["running"]) == 1
