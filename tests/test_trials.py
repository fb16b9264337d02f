"""Trials and suspensions, with a real make. Its compiler is a stand-in that works for as long as it is told to."""

import json
import os
import shutil
import signal
import socket
import subprocess

import psutil
import pytest

from gated.tools import drivers
from tests.terminal import Terminal
from tests.world import is_gone, is_stopped, patched, until

pytestmark = pytest.mark.skipif(not (shutil.which("make") and shutil.which("perl")), reason="needs make and perl")

# So that a build proves heavy after a moment.
MARKS = ("gated.rules.forecast.TRIAL_CPU_S = 0.3", "gated.rules.forecast._CHEAP_CPU_S = 0.3")
BUSY = "gated.host.cpu_ticks = lambda: ((now := __import__('time').time()), now)"
GATE_RUN = patched(*MARKS)
COMPILER = "1 until -e 'quick' or (times)[0] > 0.05; open(my $out, '>', $ARGV[0])"
MAKEFILE = f"""\
MAKEFLAGS = --no-builtin-rules
all: $(addsuffix .o,{" ".join(map(str, range(2000)))})
%.o: ; @./cc cc.pl $@
check: ; @perl -e '1 until -e "quick"'
"""
STEPS = 2000


class Project:
    def __init__(self, world, more=""):
        self.world = world
        with_daemon, world.with_daemon = world.with_daemon, False
        world.open('"auto"', more)
        if with_daemon:
            world.start_daemon(patched(*MARKS, BUSY, program="daemon"))
        (world.root / "Makefile").write_text(MAKEFILE)
        (world.root / "cc.pl").write_text(COMPILER)
        (world.root / "cc").symlink_to(shutil.which("perl"))
        self.holders = [world.call(name, through=GATE_RUN).runs() for name in ("one", "two")]

    def start(self, *options, goals=(), **how):
        with (self.world.root / "said").open("w") as said:
            return self.world.spawn([*GATE_RUN, *options, "--", "make", *goals], stderr=said, **how)

    def suspended(self, *options, **how):
        """The call, and its make."""
        call = self.start(*options, **how)
        return call, self.stopped_make()

    def stopped_make(self):
        (row,) = until(lambda: [row for row in self.world.status()["waiting"] if row["suspended"]])
        (make,) = [each for each in psutil.Process(row["pid"]).children() if each.name() == "make"]
        until(lambda: is_stopped(make.pid) and all(is_gone(each.pid) for each in make.children()))
        return make

    def hurry(self):
        """Leaves nothing to compile."""
        for name in ("quick", *(f"{number}.o" for number in range(STEPS))):
            (self.world.root / name).touch()

    @property
    def said(self):
        return (self.world.root / "said").read_text()

    def last_job(self):
        return json.loads(self.world.ctl("history", "--json", "--label", "make"))[-1]


def test_a_quick_build_passes_full_slots(either):
    project = Project(either)
    project.hurry()
    assert project.start().wait(30) == 0 and project.said == ""
    assert (project.last_job()["slots"], project.last_job()["light"]) == (0, 1)


def test_a_heavy_one_is_suspended_until_its_turn_at_the_rank_of_its_arrival(either):
    project = Project(either)
    call, make = project.suspended()
    later = either.call("later", through=GATE_RUN).waits()
    assert (
        until(lambda: "suspended, and waiting at position 1: 2 of 2 slots" in project.said)
        and "position 2" in later.said
    )
    assert "suspended; needs a slot" in either.ctl("status") and "suspended: make" in either.ctl("top")
    project.holders[0].finish()
    until(lambda: not is_stopped(make.pid) and make.nice() >= 10)
    assert later.is_held_back() and either.status()["in_use"] == 2
    project.hurry()
    assert call.wait(30) == 0 and later.runs()
    job = project.last_job()
    assert job["slots"] == 1 and min(job["slotless_s"], job["suspended_s"]) > 0


@pytest.mark.parametrize("how", ["SIGTERM", "SIGKILL", "SIGHUP", "cancel"])
def test_nothing_stays_suspended_when_the_call_ends(world, how):
    call, make = Project(world).suspended()
    if how == "cancel":
        world.ctl("cancel", "--label", "make")
    else:
        call.send_signal(getattr(signal, how))
    until(lambda: is_gone(make.pid))
    until(lambda: len(world.status()["running"]) == 2)
    assert len(world.status()["kept"]) == (how != "cancel")


def test_one_that_is_cut_off_gets_its_rank_back(world):
    project = Project(world)
    call, _ = project.suspended()
    later = world.call("later", through=GATE_RUN).waits()
    call.terminate()
    call.wait()
    call, _ = project.suspended()
    assert [row["pid"] for row in world.status()["waiting"]] == [call.pid, later.pid]


def test_whoever_looks_next_continues_it_if_the_guardian_is_dead_too(either):
    call, make = Project(either).suspended()
    call.send_signal(signal.SIGSTOP)
    for each in psutil.Process(call.pid).children():
        if each.pid != make.pid:
            each.kill()
    call.kill()
    until(lambda: either.status() and not is_stopped(make.pid))


def test_it_goes_on_at_its_timeout_and_max_run_does_not_count_the_pause(world):
    project = Project(world)
    hasty = patched(*MARKS, "gated.client.request._LEAST_TIMEOUT_S = 0")
    call = world.spawn([*hasty, "--timeout", "8", "--max-run", "6", "make"], stderr=subprocess.DEVNULL)
    project.stopped_make()
    project.hurry()
    assert call.wait(30) == 0 and project.last_job()["run_s"] > 6


def test_a_short_timeout_is_not_tried(world):
    project = Project(world)
    project.hurry()
    assert project.start("--timeout", "0").wait(30) == 75


def test_it_goes_on_for_a_running_job_that_needs_its_lock(either):
    project = Project(either)
    project.holders[0].finish()
    asker = either.call("asker", through=GATE_RUN, prelude="echo 1 > up; read _; gate-run --slots 0 --key out true")
    either.number_in("up")
    call, _ = project.suspended("--key", "out")
    project.hurry()
    asker.process.stdin.write(b"\n")
    asker.process.stdin.flush()
    assert asker.runs() and call.wait(30) == 0


def test_it_goes_on_when_another_build_opens_its_tools_own_lock(world):
    project = Project(world)
    with (world.root / ".build-lock").open("w") as lock:
        _, make = project.suspended(pass_fds=[lock.fileno()])
    (world.root / "other.mk").write_text("all: ; sleep 99\n")
    world.spawn(["sh", "-c", "exec make -f other.mk 9>> .build-lock"])
    assert until(lambda: not is_stopped(make.pid))


def goes_over_the_limit(world):
    """A job that is to be suspended would be by the time that it has used a second more."""
    (row,) = until(lambda: [row for row in world.status()["running"] if row["label"].startswith("make")])

    def has_worked():
        assert not world.status()["waiting"]
        family = psutil.Process(row["pid"]).children(recursive=True)
        return sum(
            sum(each.cpu_times()[:4]) for each in family if each.name() in ("make", "perl") and each.is_running()
        )

    until(lambda: has_worked() > 1.5)
    return sum(not row["light"] for row in world.status()["running"]) == 3


def test_a_test_goes_on_over_the_limit_and_nothing_more_is_tried_meanwhile(world):
    project = Project(world)
    project.start(goals=["check"])
    assert goes_over_the_limit(world)
    project.start(goals=["0.o"])
    assert until(lambda: "waiting at" in project.said) and not (world.root / "0.o").exists()


def test_a_driver_with_a_connection_is_not_suspended(world):
    project = Project(world)
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as download:
        project.start(pass_fds=[download.fileno()])
        assert goes_over_the_limit(world)


def test_the_owner_can_turn_suspension_off(world):
    Project(world, 'suspend = "off"').start()
    assert goes_over_the_limit(world)


@pytest.fixture
def terminal(world):
    world.program("run", f'exec {GATE_RUN[0]} -c "{GATE_RUN[2]}" make')
    with Terminal(world) as terminal:
        yield terminal


def test_ctrl_z_and_fg(world, terminal):
    project = Project(world)
    terminal.type("./run; echo status $?\n")
    make = project.stopped_make()
    terminal.type("\x1a")
    terminal.shows("Stopped")
    terminal.type("fg; echo then $?\n")
    until(lambda: not is_stopped(make.ppid()))
    project.stopped_make()
    project.hurry()
    project.holders[0].finish()
    terminal.shows("then 0")


def test_a_suspended_build_survives_the_end_of_its_shell(world):
    project = Project(world)
    world.program("run", f'exec {GATE_RUN[0]} -c "{GATE_RUN[2]}" make')
    terminal = Terminal(world)
    terminal.type("./run > /dev/null 2>&1 & disown\n")
    make = project.stopped_make()
    terminal.type("exit\n")
    terminal.shell.wait(30)
    os.close(terminal.fd)
    project.hurry()
    project.holders[0].finish()
    until(lambda: is_gone(make.pid) and len(world.status()["running"]) == 1)
    assert until(lambda: json.loads(world.ctl("history", "--json", "--label", "make")))[0]["status"] == 0


@pytest.mark.parametrize(
    ("line", "role"),
    [
        ("/usr/bin/swift-build -c release", "driver"),
        ("swiftc -frontend -c a.swift", "compiler"),
        ("swift-frontend -frontend -interpret script.swift", "other"),
        ("swift-frontend -frontend -c /src/Package.swift", "other"),
        ("x86_64-linux-gnu-g++-12 -c a.cc", "compiler"),
        ("ld.gold -o a", "compiler"),
        ("/bin/sh -c cc", "go-between"),
        ("/bin/sh check.sh", "other"),
        ("bash check.sh --static", "other"),
        ("bash -ec make;test $SECONDS -lt 9", "other"),
        ("bash -c . ./lib.sh", "other"),
        ("bash -c make -s;. ./lib.sh", "other"),
        ("sh -c if true; then (. ./lib.sh); fi", "other"),
        ('sh -c eval "$STEP"', "other"),
        ("sh -c cd . && cc -I . -c ./a.c", "go-between"),
        ("cmake -P download.cmake", "other"),
        ("cmake -S . -B out", "other"),
        ("cmake --build out", "driver"),
        ("target/debug/build/openssl/build-script-build", "other"),
        ("AppPackageTests.xctest", "other"),
        ("git fetch", "other"),
    ],
)
def test_what_a_process_is_to_a_build(line, role):
    assert drivers.role("", line.split()) == role
