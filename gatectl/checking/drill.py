"""gatectl drill: rehearses the failures on this machine."""

import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from gatectl.checking import mac, simulator
from gatectl.checking.scratch import DrillError, Scratch, eventually, expect
from gatectl.output import say
from gated.folders import faults
from gated.folders.holders import Holders
from gated.rules.holder import Running

_KEY = ("--key", "drill")


def _is_released(gate: Scratch) -> None:
    eventually(lambda: not any(gate.lock_dir.iterdir()), "the lock is removed")
    expect(gate.run("gate-run", *_KEY, "--slots", "all", "--timeout", "5", "true") == 0, "the next job runs")


def _double_trigger(gate: Scratch) -> None:
    first = gate.hold(*_KEY).running()
    second = gate.hold(*_KEY).waiting()
    expect(gate.run("gate-run", *_KEY, "--if-busy", "skip", "true") == 75, "a third is skipped")
    expect(not second.has_started(), "the second still waits")
    expect(first.finish() == 0 and second.running().finish() == 0, "both succeed in turn")
    _is_released(gate)


def _exits(status: int, gate: Scratch) -> None:
    expect(gate.run("gate-run", *_KEY, "sh", "-c", f"exit {status}") == status, f"the status is {status}")
    _is_released(gate)


def _signalled(number: signal.Signals, gate: Scratch) -> None:
    job = gate.hold(*_KEY).running()
    job.process.send_signal(number)
    expect(job.status() == -number, f"the job dies by {number.name}")
    _is_released(gate)


def _timeout(gate: Scratch) -> None:
    holder = gate.hold(*_KEY).running()
    late = gate.hold(*_KEY, "--timeout", "0.3")
    expect(late.status() == 75 and not late.has_started(), "the waiter gives 75 and does not run")
    expect(holder.finish() == 0, "the holder is left alone")
    _is_released(gate)


def _old_lock(gate: Scratch) -> None:
    gone = gate.spawn("gate-run", "--version")
    gone.wait()
    lock = gate.lock_dir / "drill.lock"
    lock.mkdir(parents=True)
    (lock / "owner").write_text(f"token=old\npid={gone.pid}\n")
    (lock / "heartbeat").touch()
    os.utime(lock / "heartbeat", (time.time() - 86_400,) * 2)
    expect(gate.run("gate-run", *_KEY, "--timeout", "0.5", "true") == 75 and lock.exists(), "a waiter leaves it")
    expect(gate.run("gatectl", "recover", "drill") == 0, "gatectl recover frees it")
    _is_released(gate)


def _daemon_death(gate: Scratch) -> None:
    gate.start_daemon()
    assert gate.daemon
    holder = gate.hold(*_KEY, "--slots", "all").running()
    first = gate.hold("--slots", "all").waiting()
    gate.daemon.kill()
    gate.daemon.wait()
    second = gate.hold().waiting()
    gate.start_daemon()
    expect(not first.has_started() and holder.finish() == 0, "the holder keeps its slots and succeeds")
    first.running()
    expect(not second.has_started(), "the order is kept")
    expect(first.finish() == 0 and second.running().finish() == 0, "both waiters succeed")
    _is_released(gate)


def _daemons_verdicts(gate: Scratch) -> None:
    """Callers that cannot use them decide for themselves, so all else would seem well."""
    gate.start_daemon()
    holder = gate.hold(*_KEY).running()
    waiter = gate.hold(*_KEY).waiting()
    expect(holder.finish() == 0, "the holder succeeds")
    waiter.running()
    claims = [each.claim for each in Holders(gate.folders).all if isinstance(each, Running)]
    expect([claim.by_daemon for claim in claims] == [True], "the waiter starts on the daemon's verdict")
    expect(waiter.finish() == 0, "the waiter succeeds")


def _history(gate: Scratch) -> None:
    expect(gate.run("gate-run", "--label", "drill", "sh", "-c", "exit 3") == 3, "the status is 3")
    jobs = [(job["label"], job["status"]) for job in gate.ask("history")]
    expect(jobs == [("drill", 3)], "the job is in the history")


def _declared_size(gate: Scratch) -> None:
    holder = gate.hold("--memory", "64M", "--protect", "out").running()
    sizes = [job["expected_memory_bytes"] for job in gate.ask("status")["running"]]
    expect(sizes == [64 * 2**20], "the job counts for the 64 MiB that it declared")
    expect(gate.run("gate-run", "--protect", "out", "--timeout", "0", "true") == 75, "it keeps its path")
    expect(holder.finish() == 0, "it succeeds")


_DRILLS: dict[str, Callable[[Scratch], None]] = {
    "double trigger": _double_trigger,
    "success": partial(_exits, 0),
    "failure": partial(_exits, 65),
    **{each.name: partial(_signalled, each) for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL)},
    "timeout": _timeout,
    "old lock left in place": _old_lock,
    "history": _history,
    "declared size": _declared_size,
}
_DAEMON_DRILLS = {"daemon death": _daemon_death, "daemon's verdicts": _daemons_verdicts}  # they start it themselves


def drill(
    on_a_simulator: Annotated[
        bool, typer.Option("--simulator", help="Instead, build and test a tiny app on a new simulator.")
    ] = False,
) -> None:
    """Rehearse failures in a scratch gate. On a Mac, also probe the system."""
    if on_a_simulator:
        raise typer.Exit(0 if simulator.rehearse() else 1)
    passed = [_rehearse(name, steps) for name, steps in _DRILLS.items()]
    passed += [_rehearse(name, steps, daemon_modes=(False,)) for name, steps in _DAEMON_DRILLS.items()]
    if sys.platform == "darwin":
        passed.append(mac.probe_all())
        say("To try real builds and tests too, on a simulator that it makes and deletes: gatectl drill --simulator")
    if not all(passed):
        raise typer.Exit(1)


def _rehearse(name: str, steps: Callable[[Scratch], None], daemon_modes: tuple[bool, ...] = (True, False)) -> bool:
    for with_daemon in daemon_modes:
        with tempfile.TemporaryDirectory(prefix="gated-drill-", ignore_cleanup_errors=True) as root:
            gate = Scratch(Path(root))
            try:
                if with_daemon:
                    gate.start_daemon()
                steps(gate)
                if found := faults.recent(gate.folders):
                    raise DrillError(found[0].message)
            except DrillError as error:
                say(f"FAIL  {name}, {'with' if gate.daemon else 'without'} the daemon: {error}", "red")
                return False
            finally:
                gate.close()
    say(f"pass  {name}", "green")
    return True
