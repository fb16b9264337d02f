"""Probes that compare the gate's readings with what is known by other means."""

import mmap
import os
import re
import socket
import sys
import time
from pathlib import Path

from gatectl.checking.mac.outcome import Outcome, require, running, verdict
from gated import host

_MIB = 2**20
_BALLAST_MIB = 64
_MEMORY_DRIFT = 0.05  # the share of it that may change hands between two readings
_SPIN_S = 0.2
_PRESSURE_CRITICAL = 4
_UTILITY_PRIORITY = 20  # the default is 31


def temporary_folder(folder: Path) -> Outcome:
    same = Path(require("getconf", "DARWIN_USER_TEMP_DIR")).resolve() == Path(host.default_gate_dir()).parent.resolve()
    return verdict(same, "the gate is in the one that getconf names", "the gate is not in the one that getconf names")


def peer_credentials(folder: Path) -> Outcome:
    with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as caller:
        listener.bind(str(folder / "s"))
        listener.listen()
        caller.connect(str(folder / "s"))
        with listener.accept()[0] as connection:
            same = host.peer_uid(connection) == os.geteuid()
    return verdict(same, "they name the caller's account", "they name another account")


def memory_pressure(folder: Path) -> Outcome:
    level = int(require("sysctl", "-n", "kern.memorystatus_vm_pressure_level"))
    critical = host.memory_critical()
    reading = {None: "nothing", True: "critical", False: "not critical"}[critical]
    what = f"the level is {level}, and the gate reads {reading}"
    return verdict(critical == (level >= _PRESSURE_CRITICAL), what, what)


def available_memory(folder: Path) -> Outcome:
    report, total = require("vm_stat"), int(require("sysctl", "-n", "hw.memsize"))
    (page_bytes,) = re.findall(r"page size of (\d+)", report)
    pages = {name: int(count) for name, count in re.findall(r"^(.+): +(\d+)\.$", report, re.MULTILINE)}
    used = pages["Pages wired down"] + pages["Pages occupied by compressor"] + pages["Anonymous pages"]
    if require("sysctl", "-n", "kern.memorystatus_vm_pressure_level").strip() == "1":  # normal
        uncompressed = ("Pages free", "Pages speculative", "Pages active", "Pages inactive")
        expected = sum(pages[name] for name in uncompressed) * int(page_bytes)
    else:
        expected = total - (used - pages["Pages purgeable"]) * int(page_bytes)
    if (available := host.available_memory_bytes()) is None:
        return Outcome("FAIL", "it cannot be read")
    what = f"{expected // _MIB} MiB read as {available // _MIB} MiB"
    return verdict(abs(available - expected) < _MEMORY_DRIFT * total, what, what)


def footprint(folder: Path) -> Outcome:
    before = host.cost(os.getpid())
    with mmap.mmap(-1, _BALLAST_MIB * _MIB, flags=mmap.MAP_PRIVATE) as ballast:  # malloc might reuse counted pages
        for offset in range(0, len(ballast), mmap.PAGESIZE):
            ballast[offset] = 1
        after = host.cost(os.getpid())
    if not (before and after):
        return Outcome("FAIL", "it cannot be read")
    grown_mib = (after.memory_bytes - before.memory_bytes) / _MIB
    what = f"{_BALLAST_MIB} MiB read as {grown_mib:.0f} MiB"
    return verdict(0.5 < grown_mib / _BALLAST_MIB < 1.5, what, what)


def cpu_time(folder: Path) -> Outcome:
    """The kernel counts in ticks, which are nanoseconds only on Intel."""
    before, until_s = host.cost(os.getpid()), time.process_time() + _SPIN_S
    while time.process_time() < until_s:
        pass
    after = host.cost(os.getpid())
    if not (before and after):
        return Outcome("FAIL", "it cannot be read")
    what = f"{_SPIN_S:.2f} s read as {after.cpu_s - before.cpu_s:.2f} s"
    return verdict(0.5 < (after.cpu_s - before.cpu_s) / _SPIN_S < 1.5, what, what)


def process_details(folder: Path) -> Outcome:
    before = host.start_time_now()
    with running("cat") as child:
        process = host.inspect(child.pid)
    if not process:
        return Outcome("FAIL", "they cannot be read")
    checks = {
        "parent": process.parent == os.getpid(),
        "group": process.group == child.pid,
        "start time": before - host.TICK_S <= process.started <= host.start_time_now() + host.TICK_S,
        "state": not (process.zombie or process.stopped),
    }
    wrong = [name for name, right in checks.items() if not right]
    return verdict(not wrong, f"right: {', '.join(checks)}", f"wrong: {', '.join(wrong)}")


def environment(folder: Path) -> Outcome:
    """The child is Python, since macOS withholds the environment of its own programs."""
    with running("env", "GATE_JOB=probe", sys.executable, "-uIc", "print(); input()") as child:
        assert child.stdout
        child.stdout.readline()
        job = host.variable(child.pid, "GATE_JOB")
    if job is None:
        return Outcome("note", "it is hidden, so an orphan is known only by its group or session")
    return verdict(job == "probe", "a child's GATE_JOB is read", "a child's GATE_JOB is misread")


def open_files(folder: Path) -> Outcome:
    (folder / "read").touch()
    with (folder / "read").open(), (folder / "written").open("w"):
        paths = map(Path, host.written_files(os.getpid()) or ())
        right = [path.name for path in paths if path.parent.name == folder.name] == ["written"]
    return verdict(right, "a writer is told from a reader", "a writer is not told from a reader")


def writers(folder: Path) -> Outcome:
    """A process that hides its files may be a writer, so it holds up the paths of a dead job that began before it."""
    if not host.oversees(host.pid_namespace()) or (listed := host.pids()) is None:
        return Outcome("FAIL", "they cannot be looked for; is this a sandbox?")
    if hiding := sum(host.written_files(pid) is None for pid in listed):
        return Outcome("note", f"{hiding} of {len(listed)} processes hide their files, which can hold up a recovery")
    return Outcome("pass", "none of this account's processes hides its files")


def pipe_names(folder: Path) -> Outcome:
    with running("cat") as child:
        assert child.stdin
        ours = host.pipe_name(os.getpid(), child.stdin.fileno())
        theirs, other = (host.pipe_name(child.pid, fd) for fd in (0, 1))
    return verdict(
        ours == theirs != other and bool(ours), "both ends have one", "they do not tell which ends are joined"
    )


def clamp(folder: Path, *through: str) -> Outcome:
    code = "from gated import host; host.become_utility('/bin/sh', ['sh', '-c', 'echo; exec cat'])"
    with running(*through, sys.executable, "-BPc", code) as child:
        assert child.stdout
        if not child.stdout.readline():
            return Outcome("FAIL", "asking for it crashes") if child.wait() else Outcome("note", "it is refused")
        priority = int(require("ps", "-o", "pri=", "-p", str(child.pid)))
    return Outcome("pass" if priority <= _UTILITY_PRIORITY else "note", f"utility gives priority {priority}")
