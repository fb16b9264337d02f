"""Real `swift build`s through the shim, with SwiftPM's own build system and with Swift Build, xcodebuild's engine.

Swift Build 6.3 sometimes misses a Ctrl-C, with no gate too. It then keeps its slot until the next one.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.rigs.cluster import machine
from tests.rigs.swift import Package, memory_of
from tests.rigs.terminal import Terminal
from tests.rigs.world import is_gone, until

pytestmark = [
    pytest.mark.needs("swift"),
    pytest.mark.flaky(reruns=1, only_rerun="SwiftCrashError"),  # see conftest.py
    pytest.mark.xdist_group("swift"),  # they share a built package, and would distort each other's memory
]
ENDLESS = 3000  # types in a file: a compiler that nobody stops outlasts the test


class Workshop:
    """A built package, and a gate whose shim is on PATH. Swift's caches go by the environment, so that stays."""

    def __init__(self, world, system):
        self.world, self.package = world, Package(world.root / "app")
        self.command = ["swift", "build", "--jobs", "2", "--build-system", system]
        world.open(2).ctl("shims", "install", "swift")
        world.env["PATH"] = f"{world.ctl('shims', 'path').strip()}:{world.env['PATH']}"

    def start(self, *options, **how):
        return self.world.spawn([*self.command, *options], cwd=self.package.root, **how)

    def build(self, *options, **how):
        build = self.start(*options, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **how)
        output = build.communicate(timeout=300)[0]
        assert build.returncode == 0, output
        return output


@pytest.fixture(scope="module", params=["native", "swiftbuild"])
def built(request, swift_crashes):
    with machine() as world:
        world.env["SWIFT_BACKTRACE"] = f"output-to={swift_crashes}"
        shop = Workshop(world, request.param)
        for _ in range(2):  # Swift may crash by itself: see conftest.py
            if (status := shop.start().wait(300)) != -signal.SIGSEGV:
                assert status == 0
                break
        else:
            shop.build()
        yield shop


@pytest.fixture(params=["daemon", "folders"])
def shop(request, built):
    if request.param == "daemon":
        built.world.start_daemon()
    yield built
    for process in built.world.processes:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    until(lambda: not built.world.status()["running"])
    built.package.edit()


def compiles_the_manifest(output):
    return any("-frontend" in line and "Package.swift" in line for line in output.splitlines())


@pytest.mark.slow("it builds with a real toolchain")
def test_an_identical_build_compiles_no_manifest_and_makes_no_plan(built):
    for _ in range(2):  # with no gate too, SwiftPM plans once more after a first build
        built.build("-v")
    plans = built.package.plans()
    neighbour = built.world.call("neighbour").runs()  # so that it gets another slot
    assert not compiles_the_manifest(built.build("-v"))
    assert plans and built.package.plans() == plans
    neighbour.finish()
    assert compiles_the_manifest(built.build("-v", env={"VARYING": "1"}))  # so a variable that varies would show


@pytest.mark.slow("it builds with a real toolchain")
def test_a_swift_that_gate_run_calls_by_path_finds_its_toolchain_past_the_shims(built):
    command = ["gate-run", "--", shutil.which("swift"), *built.command[1:]]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    build = built.world.spawn(command, cwd=built.package.root, **pipes)
    output = build.communicate(timeout=300)[0]
    assert build.returncode == 0, output


@pytest.mark.slow("it builds with a real toolchain")
@pytest.mark.parametrize("how", ["Ctrl-C", "SIGTERM", "SIGKILL", "cancel"])
def test_no_compiler_outlives_a_stop_and_the_next_build_succeeds(shop, how, request):
    world, package = shop.world, shop.package
    package.edit(ENDLESS)
    if how == "Ctrl-C":
        terminal = Terminal(world)
        request.addfinalizer(terminal.__exit__)
        terminal.type(f"cd app && {' '.join(shop.command)}\n")
    else:
        build = shop.start(stderr=subprocess.DEVNULL)
    until(package.compilers, patience_s=120)
    count = [
        sys.executable,
        "-c",
        f"from tests.rigs.swift import compilers_in; print(len(compilers_in('{package.root}')))",
    ]
    following = world.spawn(["gate-run", "--slots", "all", *count], cwd=request.config.rootpath, stdout=subprocess.PIPE)
    until(lambda: world.status()["waiting"])
    if how == "Ctrl-C":
        until(lambda: terminal.type("\x03") or not world.status()["waiting"])  # Swift Build itself misses some
    elif how == "SIGTERM":
        build.terminate()
    elif how == "SIGKILL":
        os.killpg(build.pid, signal.SIGKILL)
    else:
        world.ctl("cancel", "--label", "swift build")
    assert following.communicate(timeout=60)[0] == b"0\n"
    package.edit()
    shop.build()
    assert world.run(package.program()).stdout == "built\n"


@pytest.mark.slow("it builds with a real toolchain")
def test_two_builds_of_one_package_take_turns_and_the_second_holds_no_slot(shop):
    world = shop.world
    shop.package.edit(ENDLESS)
    first = shop.start()
    until(shop.package.compilers, patience_s=120)
    second = shop.start(stderr=subprocess.PIPE, text=True)
    (waiting,) = until(lambda: world.status()["waiting"])
    assert waiting["blocked_by"].lower() == f"path {shop.package.root}/.build".lower()
    assert world.status()["in_use"] == 1 and world.admits()
    shop.package.edit()
    first.terminate()
    said = second.communicate(timeout=300)[1]
    assert second.returncode == 0 and "Another instance" not in said, said


@pytest.mark.slow("it builds with a real toolchain")
@pytest.mark.skipif(sys.platform != "linux", reason="macOS does not let psutil measure another process's own memory")
@pytest.mark.parametrize("types", [2, 15])
def test_the_recorded_cost_is_within_a_fifth_of_an_outside_measurement(shop, types):
    shop.package.edit(types)
    build, peak = shop.start(), 0
    wrapper = psutil.Process(build.pid)
    while not is_gone(build.pid):
        tools = [each for each in wrapper.children(recursive=True) if is_a_tool(each)]
        peak = max(peak, memory_of(tools))
        time.sleep(0.05)
    cpu_s = sum(wrapper.cpu_times()[2:4])  # of the children that it has reaped
    assert build.wait() == 0
    job = json.loads(shop.world.ctl("history", "--json"))[-1]
    assert job["cpu_s"] == pytest.approx(cpu_s, rel=0.2)
    assert job["peak_bytes"] == pytest.approx(peak, rel=0.2)


def is_a_tool(process):
    try:
        return "python" not in process.name()
    except psutil.Error:
        return False
