"""The probes that `gatectl drill` adds on a Mac, with stand-ins for Apple's programs."""

import os
import re
import shlex
import sys

import psutil
import pytest

from gatectl.checking import mac
from gated import host
from tests.rigs.world import is_gone, until

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="on a Mac, the drill's own test runs the real thing")

XCODEBUILD = """
import os, plistlib, signal, subprocess, sys
if sys.argv[1] == "-version":
    sys.exit(print("Xcode 16.2\\nBuild version 16C5032a"))
with open(sys.argv[2] + "/project.pbxproj", "rb") as file:
    project = plistlib.load(file)
objects = project["objects"]
phase = objects[objects[objects[project["rootObject"]]["targets"][0]]["buildPhases"][0]]
signal.signal(signal.SIGINT, lambda *_: (os.killpg(script.pid, signal.SIGKILL), os._exit(75)))
script = subprocess.Popen([phase["shellPath"], "-c", "sleep 0.1;" + phase["shellScript"]], {apart})
with open(os.environ["LOG"], "a") as log:
    print(script.pid, file=log)
script.wait()
"""
VM_STAT = f"""Mach Virtual Memory Statistics: (page size of 16384 bytes)
Pages free:                                {os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 16384 - 15_100}.
Pages active:                              6000.
Pages inactive:                            4000.
Pages speculative:                          100.
Pages wired down:                          3000.
Pages purgeable:                            500.
"Translation faults":                 987654321.
Anonymous pages:                           7000.
Pages stored in compressor:               90000.
Pages occupied by compressor:              2000."""


def xcodebuild(apart="process_group=0"):
    return f'exec {sys.executable} -c {shlex.quote(XCODEBUILD.format(apart=apart))} "$@"'


def sandbox(change):
    """A sandbox-exec in which Python first runs `change`."""
    return f'shift 4; exec "$1" "$2" {shlex.quote(f"from gated import host; import fcntl, os; {change}; ")}"$3" "$4"'


@pytest.fixture
def apple(world):
    programs = {
        "sw_vers": "case $1 in -productVersion) echo 15.3;; *) echo 24D60;; esac",
        "getconf": "echo /var/folders/zz/stand-in/T/",
        "sysctl": f"case $2 in hw.memsize) echo {psutil.virtual_memory().total};; *) echo 1;; esac",
        "vm_stat": f"echo '{VM_STAT}'",
        "sandbox-exec": 'shift 4; exec "$@"',
        "ps": "chrt -p $4 | grep -q BATCH && echo ' 20' || echo ' 31'",
        "arch": 'export ARCH=${1#-}; shift; exec "$@"',
        "uname": "echo $ARCH",
        "xcode-select": "echo /Applications/Xcode.app",
        "xcodebuild": xcodebuild(),
    }
    for name, script in programs.items():
        world.on_path(name, script)
    return world.pretend_mac()


def probe(world, only="", change="", status=0):
    """The lines of those probes whose names have `only`."""
    code = f"""
from gatectl.checking import mac
from gated import host
host.TICK_S = 0.02  # the stand-in's start times are Linux's, rounded up
host.pids = lambda: [mac.system.os.getpid()]  # this machine's others may hide their files
{change}
mac.PROBES = {{name: probe for name, probe in mac.PROBES.items() if {only!r} in name}}
raise SystemExit(not mac.probe_all())
"""
    result = world.run(sys.executable, "-c", code)
    assert (result.returncode, result.stderr) == (status, ""), result.stdout
    assert "/" not in result.stdout and host.machine() not in result.stdout
    return result.stdout.splitlines()


@pytest.mark.slow("it runs every probe of the drill")
def test_each_probe_has_a_line_with_the_version_and_nothing_is_left_behind(apple):
    apple.ctl("shims", "install", "xcodebuild")
    apple.env["PATH"] = f"{apple.ctl('shims', 'path').strip()}:{apple.env['PATH']}"
    lines = probe(apple)
    assert [line.partition(": ")[0] for line in lines] == [
        f"pass  macOS 15.3 (24D60) {os.uname().machine}, {name}" for name in mac.PROBES
    ]
    assert lines[-3].endswith("Xcode 16.2 exits with 75; its script ends")
    assert lines[-1].endswith("Xcode 16.2 dies by SIGKILL; its script runs on")
    assert until(lambda: all(is_gone(int(pid)) for pid in apple.events)) and not apple.gate.exists()


@pytest.mark.parametrize(
    ("program", "only"),
    [
        ("xcode-select", "xcodebuild"),
        ("xcodebuild", "xcodebuild"),
        ("sandbox-exec", "Seatbelt"),
        ("arch", "under arch"),
        ("ps", "QoS"),
        ("vm_stat", "available"),
    ],
)
def test_a_probe_that_cannot_run_is_no_failure(apple, program, only):
    apple.on_path(program, 'echo "no $HOME" >&2; exit 1')
    assert {line.split()[0] for line in probe(apple, only)} == {"skip"}


@pytest.mark.parametrize(
    ("only", "change"),
    [
        ("temporary folder", "host.default_gate_dir = lambda: '/usr/gate'"),
        ("peer", "host.peer_uid = lambda _: -1"),
        ("peer", "host.peer_uid = lambda _: open('/Users/someone/secret')"),
        ("peer", "host.peer_uid = lambda _: {}['/Users/someone']"),
        ("pressure", "host.memory_critical = lambda: None"),
        ("available", "host.available_memory_bytes = lambda: None"),
        ("available", "host.available_memory_bytes = lambda: host.total_memory_bytes() // 4"),
        ("environment", "host.variable = lambda *_: ''"),
        ("writers", "host.oversees = lambda _: False"),
        ("footprint", "cost = host.cost(mac.system.os.getpid()); host.cost = lambda _: cost"),
        ("CPU", "cost = host.cost(mac.system.os.getpid()); host.cost = lambda _: cost"),
        ("details", "process = host.inspect(mac.system.os.getpid()); host.inspect = lambda _: process"),
        ("open files", "host.written_files = lambda _: None"),
        ("pipe names", "host.pipe_name = lambda pid, fd: str(pid)"),
    ],
)
def test_a_wrong_reading_fails(apple, only, change):
    assert probe(apple, only, change, status=1)[0].startswith("FAIL")


@pytest.mark.parametrize(
    ("only", "change", "finding"),
    [
        ("flock", "fcntl.flock = lambda *_: None", "not told from a free one"),
        ("named pipes", "os.mkfifo = lambda *_: os.mkdir('/nowhere/bell')", "No such file or directory"),
        ("child", "from gated.host import tree; tree.Tree.trace = lambda _: True", "a stop would miss them"),
        ("other", "host.lives = lambda *_: False", "taken for dead"),
        ("writers in", "host.written_files = lambda _: []", "its path would be freed"),
        ("clamp in", "host.become_utility = lambda *_: os._exit(1)", "asking for it crashes"),
        ("machine", "host.machine = lambda: 'another'", "differs from the one outside"),
        ("machine", "host.machine = lambda: os._exit(1)", "crashed or hung in the sandbox"),
    ],
)
def test_what_a_sandbox_breaks_fails(apple, only, change, finding):
    apple.on_path("sandbox-exec", sandbox(change))
    (line,) = probe(apple, only, status=1)
    assert line.startswith("FAIL") and line.endswith(finding)


def test_what_a_sandbox_hides_and_the_gate_copes_with_is_no_failure(apple):
    apple.on_path("sandbox-exec", 'shift 4; exec prlimit --rttime=1000000000000: "$@"')
    lines = "\n".join(probe(apple, "Seatbelt"))
    assert re.search(r"^note .* environment in Seatbelt: it is hidden", lines, re.MULTILINE)
    assert re.search(r"^pass .* writers in Seatbelt: they are hidden", lines, re.MULTILINE)


def test_a_refused_clamp_and_a_process_that_hides_its_files_are_noted(apple):
    apple.on_path("sandbox-exec", sandbox("host.become_utility = lambda *_: None"))
    assert re.match("note .* it is refused", probe(apple, "clamp in")[0])
    hiding = "host.pids = lambda: [1, 2]; host.written_files = lambda pid: None if pid == 1 else []"
    assert re.match(r"note .* 1 of 2 processes hide", probe(apple, "writers", hiding)[0])


def test_a_build_script_in_a_session_of_its_own_fails(apple):
    apple.on_path("xcodebuild", xcodebuild("start_new_session=True"))
    assert probe(apple, "SIGINT")[0].endswith("only while its parent lives")


def test_an_xcrun_shim_that_cannot_start_fails_only_where_there_is_one(apple):
    apple.on_path("arch", '[ "$2" = true ]')
    assert probe(apple, "xcrun")[0].startswith("note")
    apple.ctl("shims", "install", "xcrun")
    assert probe(apple, "xcrun", status=1)[0].startswith("FAIL")


def test_a_shim_that_loses_the_architecture_fails(apple):
    apple.on_path("uname", "echo arm64")
    assert probe(apple, "x86_64", status=1)[0].endswith("does not run as x86_64")


def test_the_drill_probes_on_a_mac_and_fails_with_a_probe(apple):
    code = """
import sys, types
from gatectl.checking import drill, mac
from gatectl.main import main
drill.sys = types.SimpleNamespace(platform="darwin")
drill._rehearse = lambda *_, **__: True
mac.PROBES = {"memory pressure": mac.PROBES["memory pressure"]}
main()
"""
    apple.on_path("sysctl", "echo 4")
    result = apple.run(sys.executable, "-c", code, "drill")
    assert result.returncode == 1 and re.match(r"FAIL  macOS 15\.3 .* memory pressure: the level is 4", result.stdout)
