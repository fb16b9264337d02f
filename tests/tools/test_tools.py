"""What is known about build tools, and the locks that follow from it."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from gated import tools
from gated.rules.holder import Holder, Tag
from gated.rules.lock_names import member_locks
from gated.rules.lock_table import LockTable
from gated.tools import mcp
from gated.tools.tool import by_own_rule
from tests.rigs.programs import needs
from tests.rigs.world import until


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
        ("./gradlew testSecret build", "gradlew test build"),
        ("gradle clean assembleSecret", "gradle clean assemble"),
        ("cargo secret build", "cargo * build"),
        ("npm run build:secret", "npm run build"),
        ("xcodebuild -exportArchive -exportPath secret", "xcodebuild -exportArchive"),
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
        ("xcodebuild -exportArchive -archivePath a.xcarchive -exportPath e", ["a.xcarchive", "e"]),
        ("xcodebuild test-without-building -xctestrun a -resultBundlePath r", ["r"]),
        ("xcodebuild clean -clonedSourcePackagesDirPath p", ["p", "Here.xcodeproj"]),
        ("xcodebuild -project ios/P.xcodeproj OBJROOT=o SYMROOT=/s", ["ios/o", "/s", "ios/P.xcodeproj"]),
        ("xcodebuild test -scheme WebDriverAgentRunner -derivedDataPath dd", []),
        ("xcodebuild frobnicate", []),
        ("xcodebuild", ["Here.xcodeproj"]),
        ("xcodebuild -resolvePackageDependencies -derivedDataPath dd", ["dd"]),
        ("xcodebuild -list", []),
        ("xcodebuild build-for-testing -derivedDataPath dd -testProductsPath t", ["dd", "t"]),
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
        (
            "xcodebuild test-without-building -destination 'name=iPad, OS=26' -destination id=U-2",
            ["iPad,os=26.0", "U-2"],
        ),
        ("xcodebuild test -destination name=iPad,OS=latest", ["iPad"]),
        ("xcodebuild build -destination id=U-1", []),
        ("xcrun simctl bootstatus U-1 -b", ["U-1"]),
        ("xcrun simctl bootstatus U-1", []),
        ("xcrun simctl delete U-1 U-2", ["U-1", "U-2"]),
        ("xcrun simctl --set previews delete all", []),
        ("npx xcodebuildmcp@latest simulator build-and-run --simulator-name iPad", ["iPad"]),
        ('xcodebuildmcp simulator test --json \'{"simulatorName": "iPad"}\'', ["iPad"]),
        ("xcodebuildmcp simulator-management erase --simulator-id U-1", ["U-1"]),
        ("xcodebuildmcp simulator boot --simulator-id U-1", ["U-1"]),
        ("mobilebuildmcp test-sim --simulator-id U-1", ["U-1"]),
        ("xcodebuildmcp simulator build --simulator-id U-1", []),
        ("xcodebuild test -destination platform=macOS", []),
    ],
)
def test_simulators(line, devices):
    assert [*read(line).devices().locks] == devices


@pytest.mark.slow("it runs many commands in turn")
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


@pytest.mark.parametrize(
    ("held", "wanted", "conflict"),
    [("", ",OS=18.2", True), (",OS=18.2", "", True), (",OS=26", ",OS=26.0", True), (",OS=18.2", ",OS=26.0", False)],
)
def test_a_simulators_bare_name_covers_every_runtime(held, wanted, conflict):
    first, second = (read(f"xcodebuild test -destination name=iPad{each}").devices().locks for each in (held, wanted))
    locks = LockTable()
    locks.add(Holder("holder", Tag("", "")), member_locks(tuple(first)))
    assert bool(locks.conflicts(member_locks(tuple(second)))) == conflict


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    for name in ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "SWIFTPM_BUILD_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("CARGO_HOME", str(tmp_path / "home"))
    (tmp_path / "Package.swift").touch()
    (tmp_path / "Cargo.toml").write_text('[workspace]\nmembers = ["app", "moved"]\nexclude = ["apart"]\n')
    for name in ("app", "apart", "moved"):
        (tmp_path / name / "src").mkdir(parents=True)
        (tmp_path / name / "src/lib.rs").touch()
        (tmp_path / name / "Cargo.toml").write_text(f'[package]\nname = "{name}"\nversion = "0.1.0"\n')
    (tmp_path / "moved/.cargo").mkdir()
    (tmp_path / "moved/.cargo/config.toml").write_text('[build]\ntarget-dir = "../out"\n')
    monkeypatch.chdir(tmp_path / "app")
    return tmp_path.resolve()


@pytest.mark.parametrize(
    ("line", "path"),
    [
        ("cargo test", "target/debug"),
        ("cargo build -qr --target wasm32-wasip1", "target/release"),
        ("cargo bench", "target/release"),
        ("cargo check --profile=fast --target-dir t", "app/t/fast"),
        ("cargo nextest run --profile ci", "target/debug"),
        ("cargo build --manifest-path ../apart/Cargo.toml", "apart/target/debug"),
        ("cargo install --path .", "target/release"),
        ("cargo clean", "target"),
        ("cargo clean --release", "target/release"),
        ("cargo install ripgrep", None),
        ("cargo run", "target/debug"),
        ("cargo xtask build", None),
        ("swift test", ".build"),
        ("swift package clean", ".build"),
        ("swift build --scratch-path s", "app/s"),
        ("swift run", ".build"),
    ],
)
def test_the_folder_that_a_build_locks(workspace, line, path):
    assert [os.path.realpath(each) for each in read(line).outputs()] == ([str(workspace / path)] if path else [])


@pytest.mark.parametrize(
    ("setting", "more"),
    [("/shared", ["/shared/debug"]), ("{workspace-root}/half", ["ROOT/half/debug"]), ("/a/{workspace-path-hash}", [])],
)
def test_cargo_also_locks_a_build_folder_that_worktrees_may_share(workspace, monkeypatch, setting, more):
    monkeypatch.setenv("CARGO_BUILD_BUILD_DIR", setting)
    found = [path.replace(str(workspace), "ROOT") for path in read("cargo check").outputs()]
    assert found == ["ROOT/target/debug", *more]


@pytest.mark.parametrize("line", ["xcodebuild -sdk -version", "xcodebuild -convert-project xcproj"])
def test_these_are_no_xcode_builds(line):
    assert not read(line).queues and read("xcodebuild -sdk iphoneos").queues


def test_a_project_that_xcode_has_yet_to_build_in_this_worktree_is_unbuilt():
    call = read("xcodebuild -project App.xcodeproj")
    assert call.is_unbuilt(has_succeeded=False) and not call.is_unbuilt(has_succeeded=True)


@pytest.mark.parametrize("folder", ["app/src", "apart", "moved/src"])
def test_cargo_agrees_on_its_folder(workspace, monkeypatch, folder):
    needs("cargo")
    monkeypatch.chdir(workspace / folder)
    said = json.loads(subprocess.check_output(["cargo", "metadata", "--no-deps", "--offline", "--format-version=1"]))
    assert [*map(os.path.realpath, read("cargo clean").outputs())] == [os.path.realpath(said["target_directory"])]


def test_each_name_has_its_entry():
    assert all(
        tools.entry(name).heavy or tools.entry(name).bare or tools.works_elsewhere([name]) for name in tools.TOOLS
    )


def test_an_unknown_command_loads_no_family():
    code = "import sys; from gated import tools; tools.works_elsewhere([tools.read(['x']).name]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in loaded if name.startswith("gated.tools")] == ["gated.tools.wrappers", "gated.tools"]


@pytest.mark.parametrize(
    ("line", "label", "heavy"),
    [
        ("cargo strict", "cargo clippy", True),
        ("cargo +nightly --color never stricter", "cargo clippy", True),
        ("cargo tidy", "cargo fmt", False),
        ("cargo t", "cargo tree", False),
        ("cargo build", "cargo build", True),
        ("cargo round", "cargo", False),
    ],
)
def test_a_cargo_alias_is_what_it_stands_for(line, label, heavy, tmp_path, monkeypatch):
    aliases = 'strict = "clippy -- -D warnings"\nstricter = ["strict"]\ntidy = "fmt"\nt = "tree"\nbuild = "fmt"'
    (tmp_path / ".cargo").mkdir()
    (tmp_path / ".cargo/config.toml").write_text(f'[alias]\n{aliases}\nround = "round"')
    monkeypatch.chdir(tmp_path)
    assert (read(line).label, read(line).heavy) == (label, heavy)


@pytest.mark.parametrize(("line", "heavy"), [("vitest", False), ("vitest run", True), ("vitest --watch=false", True)])
def test_vitest_watches_at_a_terminal(line, heavy, monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    assert read(line).heavy
    monkeypatch.setattr(os, "isatty", lambda _: True)
    assert read(line).heavy == heavy


@pytest.mark.parametrize("words", ["test --watch", "test watch", "test -- -w", "test:watch"])
def test_a_users_own_rule_spares_watchers(words):
    assert by_own_rule(["just", "test"], ("test*",)) and not by_own_rule(["just", *words.split()], ("test*",))


@pytest.mark.parametrize(
    ("tool", "given", "line"),
    [
        ("swift_package_test", {"packagePath": "p"}, "swift build --package-path p"),
        ("build_sim", {"scheme": "A", "extraArgs": ["-quiet", 1]}, "xcodebuild -scheme A -quiet build"),
        ("test_device", {"deviceId": "D"}, "xcodebuild test -destination platform=iOS,id=D"),
        ("boot_sim", {}, "simctl boot (all)"),
        ("xcode_ide_call_tool", {"remoteTool": "RunAllTests"}, "xcodebuild test -destination id=(all)"),
        ("xcode_ide_call_tool", {"remoteTool": "ListWindows"}, ""),
    ],
)
def test_an_mcp_tool_is_judged_as_the_command_that_it_comes_to(tool, given, line):
    assert mcp.command_for(tool, given) == line.split()


def test_swift_is_unbuilt_until_a_build_has_left_its_database(workspace):
    (workspace / ".build/checkouts").mkdir(parents=True)
    assert read("swift build").is_unbuilt()
    (workspace / ".build/build.db").touch()
    assert not read("swift build").is_unbuilt()
