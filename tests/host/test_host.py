"""What the system says about processes and itself."""

import os
import socket
import sys
import time

import pytest

from gated import host
from gated.host import writers
from tests.rigs.world import until

MIB = 2**20
on_linux = pytest.mark.skipif(host.pid_namespace() == "darwin", reason="about Linux")


def test_a_process_is_inspected():
    process = host.inspect(os.getpid())
    assert (process.parent, process.zombie, process.stopped) == (os.getppid(), False, False)


def test_a_pid_that_started_after_the_stamp_is_another_process():
    assert host.lives(os.getpid(), host.start_time_now())
    assert not host.lives(os.getpid(), host.start_time_of(time.time() - 86_400))


def test_a_pid_that_may_not_be_signalled_lives(monkeypatch):
    def deny(*_):
        raise PermissionError

    monkeypatch.setattr(os, "kill", deny)
    assert host.lives(os.getpid(), host.start_time_now())


def test_the_peer_is_this_user():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert host.peer_uid(ours) == os.geteuid()


def test_the_machine_has_cores_and_memory():
    busy, total = host.cpu_ticks()
    assert 0 < busy < total and 1 <= host.cores() <= os.cpu_count()
    assert 0 < host.available_memory_bytes() < host.total_memory_bytes()


def test_a_process_that_hides_its_files_may_be_writing(world, monkeypatch):
    since, hidden = host.start_time_now(), world.spawn(["sleep", "99"])
    monkeypatch.setattr(host, "written_files", lambda pid: None if pid == hidden.pid else [])
    assert f"(pid {hidden.pid}) hides" in writers.find(lambda _: True, since, ())
    monkeypatch.setattr(host, "pids", lambda: None)
    assert writers.find(lambda _: True, since, ()) is None


@on_linux
def test_memory_that_forks_share_is_counted_once(world):
    code = "import os, time; data = b'x' * 2**26; os.fork(); os.fork(); time.sleep(99)"
    group = world.spawn([sys.executable, "-c", code]).pid
    until(lambda: len(host.group_pids(group)) == 4)
    assert 60 * MIB < sum(host.cost(pid).memory_bytes for pid in host.group_pids(group)) < 100 * MIB


VERSION_1 = {
    "own": "4:memory:/box/job\n2:cpu,cpuacct:/hidden/by/docker\n0::/\n",
    "memory/box/job/memory.limit_in_bytes": 9223372036854771712,
    "memory/box/memory.limit_in_bytes": 100 * MIB,
    "memory/box/memory.usage_in_bytes": 90 * MIB,
    "memory/box/memory.stat": f"active_file 1\ntotal_inactive_file {20 * MIB}\ntotal_active_file {10 * MIB}",
    "cpu/cpu.cfs_quota_us": 250000,
    "cpu/cpu.cfs_period_us": 100000,
    "cpu/hidden/cpu.cfs_quota_us": -1,
    "cpu/hidden/cpu.cfs_period_us": 100000,
}
VERSION_2 = {
    "own": "0::/box/job\n",
    "box/job/memory.max": "max",
    "box/job/cpu.max": "max 100000",
    "box/memory.max": 100 * MIB,
    "box/memory.current": 90 * MIB,
    "box/memory.stat": f"anon 5\ninactive_file {20 * MIB}\nactive_file {10 * MIB}",
    "box/cpu.max": "250000 100000",
}


THROTTLED = VERSION_2 | {"box/memory.max": 900 * MIB, "box/memory.high": 100 * MIB, "box/job/memory.high": "max"}


def put_in_a_container(tmp_path, monkeypatch, files):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}".rstrip() + "\n")
    monkeypatch.setattr("gated.host.linux._CGROUP_ROOT", str(tmp_path))
    monkeypatch.setattr("gated.host.linux._OWN_CGROUPS", str(tmp_path / "own"))


@on_linux
@pytest.mark.parametrize("stalled", [0, 50])
def test_a_containers_own_pressure_counts(tmp_path, monkeypatch, stalled):
    pressure = f"some avg10=99.00 avg60=0.00\nfull avg10={stalled}.00 avg60=0.00"
    put_in_a_container(tmp_path, monkeypatch, VERSION_2 | {"box/memory.pressure": pressure})
    assert host.memory_critical() is bool(stalled)


@on_linux
@pytest.mark.parametrize("files", [VERSION_1, VERSION_2, THROTTLED], ids=["v1", "v2", "memory.high"])
def test_a_containers_limits_count(tmp_path, monkeypatch, files):
    put_in_a_container(tmp_path, monkeypatch, files)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8))
    assert (host.total_memory_bytes(), host.available_memory_bytes(), host.cores()) == (100 * MIB, 40 * MIB, 3)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(2))
    assert host.cores() == 2
