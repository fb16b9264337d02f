"""Simulators, against the stand-in for Xcode's tools in tests/rigs/mac."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gated import codec, wire
from gated.folders import leftovers, records
from gated.folders.gate import Gate
from gated.lean import replace
from tests.rigs.world import STAND_IN, patched, until

GIB = 2**30
NOW = {"IOS_GATE_TIMEOUT": "0"}
OLDER = "com.apple.CoreSimulator.SimRuntime.iOS-18-2"


class Xcode:
    """Each call is from a folder of its own, as an agent's is."""

    def __init__(self, world):
        self.world = world
        for name in ("xcodebuild", "xcrun"):
            world.on_path(name, "")
            (world.root / "bin" / name).write_text(f"#!{sys.executable} -IS\n{Path(STAND_IN, 'xcode.py').read_text()}")
        world.ctl("shims", "install", "xcodebuild", "xcrun")
        world.env["PATH"] = f"{world.ctl('shims', 'path').strip()}:{world.env['PATH']}"

    def simctl(self, *words):
        """Past the gate."""
        result = self.world.run(self.world.root / "bin/xcrun", "simctl", *words)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def device(self, name="iPhone 17", *details, booted=True):
        udid = self.simctl("create", name, *details)
        if booted:
            self.simctl("boot", udid)
        return udid

    def run(self, line, env=None):
        return self.world.run(*shlex.split(line), env=NOW | (env or {}))

    def starts(self, line, env=None):
        result = self.run(line, env)
        assert result.returncode in (0, 75), result.stderr
        return result.returncode == 0

    def long_test(self, destination, more="", env=None):
        """It lasts until `finish`."""
        line = shlex.split(f"xcodebuild test -scheme Long -destination '{destination}' {more}")
        test = self.world.spawn(line, env={"TEST_UNTIL": "finished"} | (env or {}), stdout=subprocess.PIPE, text=True)
        test.line = test.stdout.readline()
        assert test.stdout.readline() == "Testing started\n"
        return test

    def finish(self, test):
        (self.world.root / "finished").touch()
        assert test.wait(30) == 0
        (self.world.root / "finished").unlink()

    def fill(self):
        self.world.ctl("history")
        for name in ("one", "two"):
            self.world.call(name).runs()


@pytest.fixture
def xcode(either):
    yield Xcode(either)
    shutil.rmtree(either.home / "Library", ignore_errors=True)  # which ends its devices


def test_a_name_an_id_and_booted_are_one_lock(xcode):
    xcode.world.open(3)
    phone, tablet = xcode.device(), xcode.device("iPad", booted=False)
    test = xcode.long_test("platform=iOS Simulator,name=iPhone 17")
    lines = [f"xcodebuild test -destination id={phone.lower()}", "xcrun simctl shutdown booted"]
    lines += ["xcrun simctl shutdown all", f"xcrun simctl delete {phone}", "gate-run --pool phones true"]
    xcode.world.ctl("set", "pools.phones", phone)
    assert [line for line in lines if xcode.starts(line)] == []
    assert f"device iphone 17 ({phone}) is held by xcodebuild test Long" in xcode.run(lines[0]).stderr
    assert xcode.starts(f"xcrun simctl erase {tablet}") and xcode.starts("xcrun simctl list")
    assert xcode.run(f"xcrun simctl boot {phone}").returncode == xcode.run("xcrun simctl boot booted").returncode == 149
    xcode.finish(test)


@pytest.mark.slow("it boots stand-in simulators")
@pytest.mark.parametrize("word", ["all", "booted"])
def test_a_shutdown_of_many_waits_for_a_test_on_any_device_and_a_later_test_for_it(xcode, word):
    world = xcode.world.open(3)
    xcode.device()
    unnamed = world.spawn(["xcodebuild", "test"], env={"TEST_UNTIL": "finished"})
    job_id = until(lambda: world.status()["running"])[0]["id"]
    assert [each["job"] for each in world.status()["devices"]] == [job_id]
    shutdown = world.spawn(["xcrun", "simctl", "shutdown", word])
    until(lambda: world.status()["waiting"])
    assert not xcode.starts(f"xcodebuild test -destination id={xcode.device('New', booted=False)}")
    assert xcode.starts("xcodebuild build")
    xcode.finish(unnamed)
    assert shutdown.wait(30) == 0


@pytest.mark.slow("it boots stand-in simulators")
def test_two_devices_of_one_name_and_two_runtimes_are_apart(xcode):
    xcode.world.open(3)
    first, twin = xcode.device(), xcode.device()
    xcode.device("iPhone 17", "model", OLDER)
    xcode.long_test(f"id={first}")
    assert xcode.starts(f"xcodebuild test -destination id={twin}")
    assert not xcode.starts("xcodebuild test -destination 'name=iPhone 17,OS=26.0'")
    assert xcode.starts("xcrun simctl shutdown " + twin)


@pytest.mark.slow("it boots stand-in simulators")
def test_a_shutdown_takes_no_slot_and_a_job_may_shut_down_its_own_device(xcode):
    phone, tablet = xcode.device(), xcode.device("iPad")
    xcode.world.open(1, f'[pools]\nphones = ["{phone}"]')
    assert xcode.starts("gate-run --pool phones -- xcrun simctl shutdown 'iPhone 17'")
    xcode.world.call("holder").runs()
    assert xcode.starts(f"xcrun simctl shutdown {tablet}") and not xcode.starts(f"xcrun simctl boot {tablet}")


@pytest.mark.slow("it boots stand-in simulators")
def test_only_a_test_that_boots_nothing_is_quick(xcode):
    xcode.world.open(2, 'quick = "20s"')
    warm, cold = xcode.device(), xcode.device("iPad", booted=False)
    xcode.fill()
    on = "xcodebuild test -only-testing:A/b -destination id="
    assert xcode.starts(on + warm)
    for line in (on + cold, on + "UNKNOWN", f"{on}{warm} -parallel-testing-enabled YES", f"xcrun simctl boot {cold}"):
        assert "since it may boot a simulator" in xcode.run(line).stderr


@pytest.mark.slow("it boots stand-in simulators")
def test_a_devices_cpu_time_is_its_tests_own(xcode):
    gate, phone = Gate(str(xcode.world.open().gate)), xcode.device()
    xcode.long_test(f"id={phone}", env={"TEST_CPU_S": "3.5"})
    assert until(lambda: any(records.read_usage(gate, name).cpu_s > 2 for name in os.listdir(gate.held)))


@pytest.mark.slow("it boots stand-in simulators")
def test_a_boot_expects_a_devices_memory_as_last_measured(xcode):
    xcode.world.open(2)
    xcode.device("iPad", booted=False)
    test = xcode.long_test("name=iPad", env={"DEVICE_MIB": "60"})
    assert xcode.world.status()["running"][0]["expected_memory_bytes"] == 4 * GIB
    settled = patched("gated.folders.devices.SETTLED_S = 0")
    assert xcode.world.run(*settled[:2], settled[2].replace("gated.client.main", "gatectl.main"), "status").stdout
    xcode.finish(test)
    xcode.long_test("name=iPad", "-quiet")
    assert 60 * 2**20 < xcode.world.status()["running"][0]["expected_memory_bytes"] < 200 * 2**20


@pytest.mark.slow("it boots stand-in simulators")
@pytest.mark.parametrize("through", ["xcodebuild", "bin/xcodebuild"], ids=["nested", "past the shim"])
def test_a_script_that_has_booted_a_device_needs_a_slot_and_its_memory(xcode, through):
    world = xcode.world
    world.open(2, 'quick = "20s"')
    xcode.device(booted=False)
    script = world.program("ui", f"TEST_UNTIL=finished {through} test -destination 'name=iPhone 17'")
    first = world.spawn(["gate-run", script])
    until(
        lambda: any(records.read_usage(Gate(str(world.gate)), each.name).booted_s for each in world.gate.glob("jobs/*"))
    )
    (world.root / "finished").touch()
    assert first.wait(30) == 0
    xcode.fill()
    assert "since it may boot a simulator" in xcode.run(f"gate-run {script}").stderr


@pytest.mark.slow("it boots stand-in simulators")
def test_once_two_are_booted_a_boot_waits_for_its_memory_and_holds_nobody_up(xcode):
    world, little = xcode.world, "gated.host.available_memory_bytes = lambda: 2**30"
    with_daemon, world.with_daemon = world.with_daemon, False
    world.open(1)
    if with_daemon:
        world.start_daemon(patched(little, program="daemon"))
    devices = [xcode.device(f"iPhone {number}", booted=number == 0) for number in range(3)]
    boot = [*patched(little), "bin/xcrun", "simctl", "boot"]
    assert world.run(*boot, devices[1], env=NOW).returncode == 0
    third = world.spawn([*boot, devices[2]], stderr=subprocess.PIPE, text=True)
    said = third.stderr.readline()
    assert "it needs 4" in said and f"iPhone 0 ({devices[0]})" in said and "outside the gate: " in said
    assert world.run(*patched(little), "true", env=NOW).returncode == 0
    nested = [*patched(little), "--slots", "0", "--memory", "5G", *boot, xcode.device("iPad", booted=False)]
    assert world.run(*nested, env=NOW).returncode == 75
    assert xcode.starts(f"xcrun simctl shutdown {devices[0]}") and third.wait(30) == 0


@pytest.mark.slow("it boots stand-in simulators")
def test_tests_on_one_name_get_a_member_each_of_its_pool_and_booted_ones_first(xcode):
    cold, warm = xcode.device(booted=False), xcode.device("iPhone 17 (2)")
    older = xcode.device("iPhone 17 (3)", "model", OLDER)
    xcode.world.open(4, f'[pools]\n"iPhone 17" = ["GONE", "{cold}", "{warm}", "{older}"]')
    first = xcode.long_test("platform=iOS Simulator,name=iPhone 17")
    assert f"platform=iOS Simulator,id={warm}" in first.line
    twice = "-destination 'name=iPhone 17,OS=26.0' -destination 'name=iPhone 17,OS=18.2'"
    assert "from the pool" not in xcode.run(f"xcodebuild test {twice}").stderr
    second = xcode.run("xcodebuild test -destination 'name=iPhone 17,OS=18.2'")
    assert f"-destination id={older}\n" in second.stdout and f"{older}, from the pool iPhone 17" in second.stderr
    assert f"id={cold}" in xcode.run("xcodebuild test -destination 'name=iPhone 17'").stdout
    assert "name=iPhone 17" in xcode.run("xcodebuild build -destination 'name=iPhone 17'").stdout


@pytest.mark.slow("it boots stand-in simulators")
def test_without_a_pool_no_argument_changes_and_doctor_suggests_one(xcode):
    xcode.world.open(2)
    xcode.device()
    assert "pool" not in xcode.world.run("gatectl", "doctor").stdout
    assert "name=iPhone 17" in xcode.long_test("name=iPhone 17").line
    assert not xcode.starts("xcodebuild test -destination 'name=iPhone 17'")
    assert "gatectl set 'pools.iPhone 17'" in xcode.world.run("gatectl", "doctor").stdout


@pytest.mark.slow("it boots stand-in simulators")
def test_status_and_top_list_devices_and_clones(xcode):
    xcode.world.open(2)
    xcode.device("iPad")
    xcode.device(booted=False)
    xcode.long_test("name=iPhone 17", "-parallel-testing-enabled YES")
    state = xcode.world.status()
    tablet, clone = state["devices"]
    assert (tablet["name"], tablet["job"], clone["job"]) == ("iPad", None, state["running"][0]["id"])
    assert clone["clone"] and clone["memory_bytes"] > 20 * 2**20 and tablet["idle_seconds"] > 0
    assert not xcode.starts(f"xcrun simctl --set testing shutdown {clone['id']}")
    for view in ("status", "top"):
        shown = xcode.world.ctl(view)
        assert "idle for" in shown and "Clone 1 of iPhone 17" in shown


@pytest.mark.slow("it boots stand-in simulators")
def test_a_device_that_a_job_booted_is_a_leftover_and_is_spared_during_a_test(xcode):
    world = xcode.world.open(2)
    owners, phone = xcode.device("iPad"), xcode.device(booted=False)
    assert xcode.starts(f"xcrun simctl boot {phone}")
    test = xcode.long_test(f"id={phone}")
    assert [(row["id"], row["in_use"]) for row in json.loads(world.ctl("leftovers", "--json"))] == [(phone, True)]
    assert "spared" in world.ctl("leftovers", "--stop")
    xcode.finish(test)
    assert until(lambda: "Stopped simulator iPhone 17" in world.ctl("leftovers", "--stop"))
    assert [each["id"] for each in world.status()["devices"]] == [owners]


@pytest.mark.slow("it boots stand-in simulators")
def test_a_damaged_device_is_locked_as_it_is_spelt(xcode):
    xcode.world.open(2)
    phone = xcode.device()
    (xcode.world.home / "Library/Developer/CoreSimulator/Devices/BAD").mkdir()
    (xcode.world.home / "Library/Developer/CoreSimulator/Devices/BAD/device.plist").write_text("<plist><dict><key>")
    holder = xcode.world.spawn(shlex.split("xcodebuild test -destination id=BAD"), env={"BUILD_UNTIL": "never"})
    until(lambda: xcode.world.status()["running"] or holder.poll())
    assert [each["id"] for each in xcode.world.status()["devices"]] == [phone]
    assert not xcode.starts("xcodebuild test -destination id=bad")


def test_the_drill_fails_if_a_build_does(world):
    Xcode(world.open(2))
    world.program("bin/xcodebuild", "echo no SDK; exit 70")
    result = world.run("gatectl", "drill", "--simulator")
    assert result.returncode == 1 and "FAIL  simulator" in result.stdout and "no SDK" in result.stdout


@pytest.mark.slow("it boots stand-in simulators")
def test_the_drill_checks_the_limit_the_lock_and_the_memory_and_deletes_its_device(world):
    xcode = Xcode(world.open(2))
    phone = xcode.device(booted=False)
    real = world.root / "bin/xcodebuild"
    real.write_text(real.read_text().replace('until(Path(os.environ.get(variable, ".")).exists)', "time.sleep(1.5)"))
    said = world.ctl("drill", "--simulator", env={"DEVICE_MIB": "110"})
    assert "of 3 builds, 2 ran at once" in said and "took turns" in said and "the device's memory: 1" in said
    assert [each["udid"] for group in json.loads(xcode.simctl("list"))["devices"].values() for each in group] == [phone]


def test_a_look_that_cannot_see_the_devices_forgets_no_leftover(world):
    xcode = Xcode(world.open(2))
    phone = xcode.device(booted=False)
    assert xcode.starts(f"xcrun simctl boot {phone}")
    (record,) = leftovers.listing(Gate(str(world.gate)))
    as_on_a_mac = replace(record, processes=())  # there, launchd_sim descends from no job
    (world.gate / "left" / record.job_id).write_bytes(wire.pack(codec.flatten(as_on_a_mac)))
    blind = "from gated.host import simulators; simulators.measured = lambda _: None"
    assert world.run(sys.executable, "-c", f"{blind}; from gatectl.main import main; main()", "status").returncode == 0
    assert [row["id"] for row in json.loads(world.ctl("leftovers", "--json"))] == [phone]


@pytest.mark.parametrize(("system", "newest"), [("", "iPhone 17"), (",OS=latest", "iPhone 17"), ("", "iPhone 18")])
def test_a_pool_does_not_move_a_test_for_the_newest_system_to_an_older_one(xcode, system, newest):
    xcode.device(newest, booted=False)
    older = xcode.device("iPhone 17 (2)", "model", OLDER, booted=False)
    xcode.world.open(4, f'[pools]\n"iPhone 17" = ["{older}"]')
    assert f"name=iPhone 17{system}\n" in xcode.run(f"xcodebuild test -destination 'name=iPhone 17{system}'").stdout


def test_a_newer_system_of_another_platform_leaves_a_pool_in_use(xcode):
    member = xcode.device("iPhone 17 (2)", "model", OLDER, booted=False)
    xcode.device("Watch", "model", "com.apple.CoreSimulator.SimRuntime.watchOS-26-2", booted=False)
    xcode.world.open(4, f'[pools]\n"iPhone 17" = ["{member}"]')
    assert f"id={member}\n" in xcode.run("xcodebuild test -destination 'name=iPhone 17'").stdout
