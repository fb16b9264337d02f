"""Each of the gate's own readings against psutil's. On a Mac, this checks the calls through ctypes."""

import os
import signal
import sys
import time

import psutil
import pytest

from gated import host
from tests.rigs.world import is_stopped, until

CHILD = """
import sys, time
held, written, read = b"x" * 2**26, open("written", "w"), open(sys.executable, "rb")
while time.process_time() < 0.5:
    pass
print(flush=True)
input()
"""


@pytest.fixture
def child(world):
    pipes = {"stdin": -1, "stdout": -1}
    process = world.spawn([sys.executable, "-Ic", CHILD, "a b", ""], env={"GATE_JOB": "probe"}, **pipes)
    process.stdout.readline()
    return psutil.Process(process.pid)


def test_a_process(child):
    child.send_signal(signal.SIGSTOP)
    until(lambda: is_stopped(child.pid))
    process = host.inspect(child.pid)
    assert child.name().lower().startswith(process.name.lower()[:6])
    assert (process.parent, process.group, process.session) == (child.ppid(), child.pid, child.pid)
    assert (process.terminal, process.stopped, process.zombie) == (bool(child.terminal()), True, False)
    started_at = time.time() - (host.start_time_now() - process.started)
    assert started_at == pytest.approx(child.create_time(), abs=2)  # on Linux, psutil rounds the time of the boot


def test_its_arguments_and_environment(child):
    assert host.arguments(child.pid)[:4] == child.cmdline()[:4]
    assert host.variable(child.pid, "GATE_JOB") == child.environ()["GATE_JOB"]


def test_its_cost(child):
    cost = host.cost(child.pid)
    assert cost.cpu_s == pytest.approx(sum(child.cpu_times()[:2]), abs=0.05)
    assert 2**26 <= cost.memory_bytes <= 1.2 * child.memory_info().rss


def test_its_written_files(child, world):
    written = os.path.realpath(world.root / "written")
    assert (
        host.written_files(child.pid).count(written) == [each.path for each in child.open_files()].count(written) == 1
    )
    assert os.path.realpath(sys.executable) not in host.written_files(child.pid)


def test_the_lists_of_processes(child):
    before, listed, after = set(psutil.pids()), set(host.pids()), set(psutil.pids())
    assert (before & after) - {0} <= listed
    assert host.group_pids(child.pid) == [child.pid]


def test_the_cores_and_their_use():
    def busy_share():
        times = psutil.cpu_times()
        return (times.user + times.nice + times.system) / (times.user + times.nice + times.system + times.idle)

    busy, total = host.cpu_ticks()
    assert host.cores() <= psutil.cpu_count() and busy / total == pytest.approx(busy_share(), abs=0.1)


@pytest.mark.skipif(sys.platform != "darwin", reason="on Linux the gate reads a container's limit, and psutil does not")
def test_the_memory():
    memory = psutil.virtual_memory()
    assert host.total_memory_bytes() == memory.total
    # psutil's `available` is the free and the inactive pages. Under pressure the gate counts fewer than that.
    most = memory.available + memory.active
    assert 0 < host.available_memory_bytes() <= most + memory.total / 10
    assert host.memory_critical() is not None
