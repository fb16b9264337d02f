"""Shims queue builds, and nothing else."""

import shlex
import shutil

import pytest

from gated import tools
from tests.world import until

HEAVY = """
xcodebuild
xcodebuild -scheme clean -showBuildTimingSummary
xcodebuild clean build CODE_SIGNING_ALLOWED=NO
xcrun --sdk iphoneos xcodebuild test
swift build
swift test list
fastlane gym
fastlane ios beta
tuist xcodebuild test
flutter build ios
gradle :app:assembleDebug
gradle clean testDebugUnitTest
cargo +nightly clippy -- --help
cargo b
make -j 8
gradle :app:check
fastlane run gym
xcodebuild -scheme A -someNewOption warn
make -C run
ninja
"""
LIGHT = """
xcodebuild -version
xcodebuild archive -showBuildSettings
xcodebuild -list -project App.xcodeproj
xcodebuild clean -scheme build
xcodebuild frobnicate
xcrun simctl list
xcrun --find xcodebuild
swift
swift run app build
swift build --show-bin-path
swift package resolve
swift script.swift
fastlane lanes
tuist generate
flutter run
gradle
gradle build --continuous
gradle build --dry-run
gradle buildEnvironment
gradle build run
cargo metadata
cargo run -- build
cargo build --help
cargo watch -x build
make -n
make -sn
make -j 4 clean
make dev-server
ninja -tcompdb
swift test list --skip-build
gradle assemble :app:bootRun
fastlane scan init
make clean
make build serve
ninja -t targets
"""


@pytest.mark.parametrize("line", [line for line in (HEAVY + LIGHT).splitlines() if line])
def test_only_what_is_known_to_build_is_heavy(line):
    assert tools.read(shlex.split(line)).heavy == (line in HEAVY.splitlines())


def shimmed(world, *names):
    world.ctl("shims", "install", *names)
    shims = world.ctl("shims", "path").strip()
    world.env |= {"PATH": f"{shims}:{world.env['PATH']}", "IOS_GATE_TIMEOUT": "0"}
    return shims


def test_a_build_queues_a_question_passes_and_shims_nest(either):
    either.open().on_path("swift", 'echo "swift $* ${GATE_SLOT:-ungated}"')
    either.on_path("xcodebuild", "swift build")
    shimmed(either)
    assert either.run("xcodebuild", "test").stdout == "swift build 0\n"
    either.call("holder").runs()
    assert either.run("swift", "--version", "").stdout == "swift --version  ungated\n"
    assert "did not run" in either.refusal("swift", "build", status=75)


def test_a_shim_finds_the_tool_at_run_time_and_never_itself(world):
    shims = shimmed(world, "tuist")
    (world.root / "alias").symlink_to(shims)
    world.env["PATH"] = f"{shims}:{world.root}/alias:{shims}/:/usr/bin:/bin:{world.root}/late"
    assert "tuist: command not found" in world.refusal("tuist", "build", status=127)
    world.program("late/tuist", "echo late")
    assert world.run("tuist", "build").stdout == "late\n"


def test_a_question_sees_the_callers_environment_and_needs_no_gate(world):
    world.on_path("tuist", "env | grep -v ^GATE_SHIM=; kill -PIPE $$")
    shims = shimmed(world, "tuist")
    how = {"env": {"LANG": None, "GATE_DIR": "/nonexistent/gate"}}
    direct, shim = (world.run(f"{folder}/tuist", "version", **how) for folder in (world.root / "bin", shims))
    assert (sorted(shim.stdout.split()), shim.returncode) == (sorted(direct.stdout.split()), direct.returncode)


def test_a_users_own_rule(world):
    world.open().on_path("bazel", "echo ${GATE_SLOT:-ungated}")
    assert "gatectl set shims.bazel" in world.refusal("gatectl", "shims", "install", "bazel")
    assert "bare name" in world.refusal("gatectl", "shims", "install", "../make")
    world.ctl("set", "shims.bazel", "build,test")
    shimmed(world, "bazel")
    results = [world.run("bazel", *words.split()).stdout for words in ("build //app", "query //app", "test --help")]
    assert results == ["0\n", "ungated\n", "ungated\n"]
    world.ctl("shims", "remove")
    assert world.run("bazel", "build").stdout == "ungated\n"


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_a_real_recursive_make_is_queued_by_its_shim(either):
    (either.open().root / "Makefile").write_text("all:\n\t+@make -s inner\ninner:\n\t@echo slot $$GATE_SLOT > built\n")
    shimmed(either, "make")
    holder = either.call("holder").runs()
    make = either.spawn(["make", "-j2"], env={"IOS_GATE_TIMEOUT": None})
    assert until(lambda: either.status()["waiting"])[0]["label"] == "make"
    holder.finish()
    assert make.wait(30) == 0 and (either.root / "built").read_text() == "slot 0\n"


def test_a_wrapper_that_searches_path_too_makes_no_loop(world):
    world.on_path("cargo", 'echo "real $*"')
    world.program("wrap/cargo", 'for each in $(which -a cargo); do [ "$each" = "$0" ] || exec "$each" "$@"; done')
    world.env["PATH"] = f"{world.root}/wrap:{world.env['PATH']}"
    shimmed(world, "cargo")
    assert [world.run("cargo", word).stdout for word in ("-V", "build")] == ["real -V\n", "real build\n"]
