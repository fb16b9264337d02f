"""Who decides: the daemon while it answers, and otherwise the callers."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import gated
from gated.folders.gate import Gate
from gated.folders.reap import reap
from gated.folders.scan import Scan
from tests.rigs.world import is_stopped, patched, until

FAIL = "lambda *_, **__: os._exit(99)"
SENSORS = [f"gated.host.{name}" for name in ("load", "memory_critical", "total_memory_bytes", "cores")]
NO_FALLBACK = [f"{name} = {FAIL}" for name in ("gated.folders.scan.Scan.__init__", *SENSORS)]
COUNT_SCANS = "gated.folders.scan.Scan.__init__ = lambda *given: print(file=open('scans', 'a')) or real(*given)"
THIN_PATCHES = [*NO_FALLBACK, f"gated.folders.meter.measure = {FAIL}", "gated.rules.timing.DAEMON_S = 1e6"]
THIN = patched(*THIN_PATCHES)


def test_while_the_daemon_answers_a_client_reads_neither_the_line_nor_a_sensor(world):
    world.open().start_daemon()
    holder = world.call("holder", "--key", "k", "--label", "big", through=THIN).runs()
    waiter = world.call("waiter", through=THIN, brief=True).waits()
    assert "1 of 1 slot held by big (" in waiter.said
    for options in (["--key", "k", "--if-busy", "skip"], ["--timeout", "0"]):
        refused = world.run(*THIN, *options, "true", stdout=subprocess.DEVNULL)  # a pipe might have readers to stop
        assert refused.returncode == 75 and "held by big (" in refused.stderr
    until(lambda: [path for path in world.gate.glob("jobs/*/*") if path.name == "usage"])
    assert (holder.finish(), waiter.ends()) == (0, 0)
    assert world.run(*THIN, *THIN, "echo", "nested").stdout == "nested\n"


def test_that_test_would_notice(world):
    assert world.open().run(*THIN, "true").returncode == 99


def test_a_patch_of_a_name_that_is_gone_fails_its_test():
    with pytest.raises(AttributeError, match="NO_SUCH_S"):
        patched("gated.rules.timing.NO_SUCH_S = 1")


def test_while_the_daemon_answers_a_client_that_is_denied_the_socket_reads_no_line_either(world):
    world.open().start_daemon()
    denied = patched(*THIN_PATCHES, "gated.wire.connect = lambda _: (_ for _ in ()).throw(PermissionError)")
    holder = world.call("holder", "--label", "big", through=denied).runs()
    waiter = world.call("waiter", through=denied, brief=True).waits()
    assert "1 of 1 slot held by big (" in waiter.said and waiter.row("waiting")["via"] == "folder"
    assert world.run(*denied, "--timeout", "0", "true", stdout=subprocess.DEVNULL).returncode == 75
    assert (holder.finish(), waiter.ends()) == (0, 0)


def test_until_its_command_starts_such_a_client_reads_the_holders_once_and_lists_no_processes(world):
    """That one reading is the check of its claim."""
    world.open().start_daemon()
    holders = "gated.folders.holders.Holders"
    counted = patched(
        *NO_FALLBACK,
        f"gated.host.pids = {FAIL}",
        f"{holders}.__init__ = lambda *given: print('read', flush=True) or real(*given)",
        "gated.client.command.Command.start = lambda *_: os._exit(7)",
    )
    result = world.run(*counted, "true")
    assert (result.returncode, result.stdout) == (7, "read\n")


def test_a_call_loads_all_that_it_may_need_at_its_start_since_an_upgrade_may_replace_the_files(world):
    loaded = set(world.run(sys.executable, "-c", "import sys, gated.client.call; print(*sys.modules)").stdout.split())
    root = Path(gated.__file__).parent
    core = {
        f"gated.{folder}.{path.stem}"
        for folder in ("client", "folders", "rules")
        for path in (root / folder).glob("[!_]*.py")
    }
    assert core - loaded == {f"gated.client.{name}" for name in ("main", "hold", "lookup")}  # before any wait


def test_the_daemon_wakes_a_waiter_whose_folder_and_doorbell_were_removed(world):
    world.open().start_daemon()
    world.call("holder").runs()
    waiter = world.call("waiter", through=patched("gated.rules.timing._PING_S = 999")).waits()
    (folder,) = (path.parent for path in world.gate.glob("jobs/*/waiting"))
    shutil.rmtree(folder)
    assert until(lambda: [row["pid"] for row in world.status()["waiting"]] == [waiter.pid])


@pytest.mark.slow("the gate must first give up on a frozen process")
def test_a_waiter_does_not_time_out_at_a_free_slot_because_the_daemon_froze(world):
    world.open().start_daemon()
    holder = world.call("holder").runs()
    waiter = world.call("waiter", "--timeout", "4", through=patched("gated.rules.timing._PING_S = 99"), brief=True)
    waiter.waits()
    world.daemon.send_signal(signal.SIGSTOP)
    holder.finish()
    assert waiter.ends() == 0


def test_a_daemon_that_freezes_between_two_starts_leaves_no_slot_idle(world):
    freeze = "gated.daemon.table.Table.changed = lambda _: os.kill(os.getpid(), __import__('signal').SIGSTOP)"
    world.open(slots=2).ctl("pause")
    world.start_daemon(patched(freeze, program="daemon"))
    waiters = [world.call(name).waits() for name in ("first", "second")]
    world.ctl("resume")
    assert [waiter.runs().has_started for waiter in waiters] == [True, True]


@pytest.mark.slow("the gate must first give up on a frozen process")
def test_a_daemon_that_freezes_as_the_front_leaves_does_not_strand_the_rest(world):
    world.open().start_daemon()
    holder = world.call("holder").runs()
    *front, third = [world.call(name, brief=True).waits() for name in ("first", "second", "third")]
    world.daemon.send_signal(signal.SIGSTOP)
    for waiter in front:
        waiter.signal_group(signal.SIGTERM)
    holder.finish()
    assert third.ends() == 0


@pytest.mark.slow("the gate must first give up on a frozen process")
def test_trying_once_passes_suspended_waiters(either):
    holder = either.open().call("holder").runs()
    for caller in [either.call(f"asleep{n}").waits() for n in range(3)]:
        caller.signal_group(signal.SIGSTOP)
        until(lambda caller=caller: is_stopped(caller.pid))
    holder.finish()
    assert either.admits()


@pytest.mark.slow("it outlasts one of the gate's own delays")
def test_trying_once_outlasts_a_ticket_that_names_nobody(either):
    assert either.open().admits()
    (either.gate / "queue/t.1").mkdir()
    assert either.admits()


@pytest.mark.slow("it runs a crowd of real jobs")
def test_in_a_storm_of_tries_whoever_gives_up_has_found_every_slot_held(either):
    storm = "for n in $(seq 30); do gate-run --timeout 0 -- sleep 0.0$n & done; wait"
    refusals = either.open(slots=4).run("sh", "-c", storm).stderr.splitlines()
    assert [line for line in refusals if "4 of 4 slots held" not in line] == []
    assert len(refusals) <= 26


def test_one_look_of_the_daemons_serves_a_crowd_that_came_together(world):
    world.open().start_daemon(patched(COUNT_SCANS, "gated.daemon.table.IDLE_S = 1e6", program="daemon"))
    world.ctl("pause")
    world.daemon.send_signal(signal.SIGSTOP)
    (world.root / "scans").write_text("")
    patient = patched(
        "gated.rules.timing.DAEMON_S = 1e6", "gated.client.call.Forks.ready = lambda _: print(file=open('joined', 'a'))"
    )
    waiters = [world.call(f"w{n}", through=patient) for n in range(20)]
    until(lambda: (world.root / "joined").exists() and len((world.root / "joined").read_text()) == 20)
    world.daemon.send_signal(signal.SIGCONT)
    assert all(waiter.waits() for waiter in waiters)
    assert len((world.root / "scans").read_text()) < 8


def test_without_a_daemon_a_job_costs_a_few_scans_however_many_slots_there_are(world):
    counted = patched(COUNT_SCANS)
    world.open(slots=20).ctl("pause")
    waiters = [world.call(f"w{n}", through=counted, brief=True).waits() for n in range(30)]
    (world.root / "scans").write_text("")
    world.ctl("resume")
    assert [waiter.ends() for waiter in waiters] == [0] * 30
    assert len((world.root / "scans").read_text()) <= 3 * 30


def test_reading_never_deletes_and_reaping_does(world):
    holder, waiter = world.open().call("holder").runs(), world.call("waiter").waits()
    waiter.kill_everything()
    holder.kill_everything()
    gate, before = Gate(str(world.gate)), sorted(world.gate.rglob("*"))
    until(lambda: not Scan(gate).snapshot.holders)
    assert not Scan(gate).snapshot.queue and sorted(world.gate.rglob("*")) == before
    reap(Scan(gate))
    assert not [path for name in ("slots", "queue", "held", "jobs") for path in world.gate.glob(f"{name}/*")]
