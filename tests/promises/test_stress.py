"""A short soak, a stampede, a full disk and a clock that jumps."""

import os
import signal
import subprocess

import pytest

from tests.rigs import soak_quick
from tests.rigs.programs import missing, needs
from tests.rigs.soak import Soak
from tests.rigs.world import patched, until

STAMPEDE = int(os.environ.get("STAMPEDE", 150))
OWN_MOUNTS = ["unshare", "--map-root-user", "--mount"]


@pytest.mark.slow("it runs a crowd of real jobs")
def test_a_short_soak(world):
    soak = Soak(world, seed=1)
    try:
        soak.run(jobs=300, callers=12)
    finally:
        world.processes += soak.callers
    soak.check()
    assert soak.statuses[0] > 100


@pytest.mark.slow("it runs a crowd of real jobs")
@pytest.mark.needs("make")
def test_a_short_soak_of_quick_starts(world):
    soak = soak_quick.Soak(world, seed=1)
    soak.run(jobs=60)
    assert soak.statuses[0] > 30


@pytest.mark.slow("it runs a crowd of real jobs")
def test_a_stampede_against_a_backlog_of_128(world):
    world.open(slots=2).start_daemon(patched("gated.daemon.home._BACKLOG = 128", program="daemon"))
    world.daemon.send_signal(signal.SIGSTOP)  # so that the backlog does fill
    work = 'echo "job in" >> "$LOG"; echo "job out" >> "$LOG"'
    barrier, release = os.pipe()
    callers = [
        world.spawn(["sh", "-c", 'read _; exec gate-run sh -c "$0"', work], stdin=barrier) for _ in range(STAMPEDE)
    ]
    world.ctl("pause")
    os.close(release)
    os.close(barrier)
    while (count := len(os.listdir(world.gate / "jobs"))) < STAMPEDE:
        until(lambda: len(os.listdir(world.gate / "jobs")) != count)
    world.daemon.send_signal(signal.SIGCONT)
    world.ctl("resume")
    assert [caller.wait(120) for caller in callers] == [0] * STAMPEDE
    assert len(world.starts) == STAMPEDE and world.most_at_once <= 2


@pytest.mark.parametrize("daemon", ["gated 2>/dev/null & until [ -S disk/gate/gated.sock ]; do sleep 0.02; done", ""])
def test_a_full_disk_refuses_newcomers_spares_the_holder_and_loses_no_slot(world, daemon):
    if subprocess.run([needs("unshare"), *OWN_MOUNTS[1:], "true"]).returncode:
        missing("namespaces")
    (world.open().root / "disk").mkdir()
    script = f"""
        mount -t tmpfs -o size=256k,mode=755 none disk; export GATE_DIR=$PWD/disk/gate XDG_STATE_HOME=$PWD/disk
        {daemon}
        gate-run sh -c 'cat /dev/zero > disk/filler 2>/dev/null; env -u GATE_JOB gate-run --key k true; echo $?; exit 3'
        echo $?; cat /dev/zero >> disk/filler 2>/dev/null; gate-run true; echo $?
        rm disk/filler; gate-run --key k --timeout 0 true; echo $?; kill $! 2>/dev/null
    """
    result = world.run(*OWN_MOUNTS, "sh", "-c", script)
    assert result.stdout.split() == ["125", "3", "125", "0"]
    assert result.stderr.count("No space left") == result.stderr.count("\n") == 2


@pytest.mark.slow("it has many cases, each with real processes")
@pytest.mark.parametrize("jump_s", [-86_400, 86_400])
def test_a_clock_jump_changes_neither_the_count_nor_the_order(either, jump_s):
    jumped = patched(f"time.time = lambda now=time.time: now() + {jump_s}")
    holder = either.open().call("holder", "--key", "k").runs()
    ways = [["gate-run"], jumped, ["gate-run"], jumped]
    waiters = [either.call(str(n), through=way, brief=True).waits() for n, way in enumerate(ways)]
    assert either.run(*jumped, "--timeout", "0", "--slots", "0", "--key", "k", "true").returncode == 75
    assert [holder.finish()] + [waiter.ends() for waiter in waiters] == [0] * 5
    assert (either.starts, either.most_at_once) == (["holder", *"0123"], 1)
