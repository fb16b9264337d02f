"""gatectl leftovers."""

import os
import signal
import subprocess
from contextlib import suppress
from typing import Annotated

import typer

from gatectl import output
from gatectl.gate import open_gate, wait_for
from gatectl.installing import programs
from gatectl.output import say
from gatectl.watching import columns, left
from gatectl.watching.left import Leftover
from gatectl.watching.past import Json, size
from gatectl.watching.processes import Processes
from gated import GateError, text
from gated.folders.scan import Scan

_GRACE_S, _DYING_S = 5.0, 2.0
_HEADINGS = ["ID", "LEFTOVER", "JOB", "FROM", "AGENT", "AGE", "MEMORY", "NOTE"]


def leftovers(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="Only these: a pid, or a simulator's or job's id.")
    ] = None,
    stop: Annotated[bool, typer.Option("--stop", help="End them, unless they are in use.")] = False,
    as_json: Json = False,
) -> None:
    """List or stop what ended jobs left running."""
    if stop and as_json:
        raise GateError("--json is for the list, and cannot go with --stop")
    gate, processes = open_gate(), Processes()
    snapshot = Scan(gate).snapshot
    found = left.find(gate, processes, snapshot.holders)
    if found:
        left.find_those_in_use(gate, found, processes, snapshot)
    found = _named(found, names) if names else found
    if as_json:
        output.show_json([_described(each) for each in found])
    elif not found:
        say("Ended jobs have left nothing running.")
    elif stop:
        _stop(found, processes, were_named=bool(names))
    else:
        columns.show(_HEADINGS, found, _cells, [0, 3, 3, 2, 0, 0, 0, 0], wrap=False)
        say("`gatectl leftovers --stop` ends those that are not in use. Give it ids to end only some.")


def _named(found: list[Leftover], names: list[str]) -> list[Leftover]:
    def is_called(each: Leftover, name: str) -> bool:
        return text.fold(name) in map(
            text.fold, (each.id, each.by.job_id, each.device.name if each.device else each.id)
        )

    for name in names:
        if not any(is_called(each, name) for each in found):
            raise GateError(f"there is no leftover {name}; `gatectl leftovers` lists them. Nothing was stopped")
    return [each for each in found if any(is_called(each, name) for name in names)]


def _described(each: Leftover) -> dict[str, object]:
    origin = each.by.origin
    return {
        "id": text.plain(each.id),
        "name": text.plain(each.name),
        "pid": None if each.device else each.pids[0],
        "job": each.by.job_id,
        "label": text.plain(origin.label),
        "worktree": text.plain(origin.work_folder),
        "agent": origin.agent,
        "seconds": round(each.age_s, 1),
        "memory_bytes": each.memory_bytes,
        "in_use": each.is_in_use,
    }


def _cells(each: Leftover) -> columns.Cells:
    origin = each.by.origin
    job, folder = f"{origin.label} ({each.by.job_id})", output.short_path(origin.work_folder)
    note = "in use" if each.is_in_use else ""
    return [each.id, each.name, job, folder, origin.agent, text.span(each.age_s), size(each.memory_bytes), note]


def _stop(found: list[Leftover], processes: Processes, *, were_named: bool) -> None:
    chosen = [each for each in found if not (each.is_in_use or each.device)]
    started = {pid: processes.table[pid].started for each in chosen for pid in each.pids}

    def living() -> list[int]:
        """Returns those that live, with what they have forked meanwhile."""
        now = Processes()
        pids = now.tree(pid for pid in started if now.has(pid, started[pid]))
        started.update({pid: now.table[pid].started for pid in pids})
        return pids

    steps = (((signal.SIGTERM, signal.SIGCONT), _GRACE_S), ((signal.SIGSTOP, signal.SIGKILL), _DYING_S))
    for numbers, patience_s in steps:
        for number in numbers:
            for pid in living():
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, number)
        wait_for(lambda: not living(), patience_s)
    survivors = set(living())
    has_failed = False
    for each in found:
        title = f"{each.name} ({each.id})"
        if each.is_in_use:
            say(f"{title} is in use, and is spared.")
            has_failed |= were_named
        elif problem := each.device and _shut_down(each):
            output.warn(f"cannot stop {title}: {problem}")
            has_failed = True
        elif survivors.intersection(each.pids):
            output.warn(f"cannot stop {title}: it runs on")
            has_failed = True
        else:
            say(f"Stopped {title}.")
    if has_failed:
        raise typer.Exit(1)


def _shut_down(each: Leftover) -> str:
    """Returns what went wrong. It goes through the gate, so that a test which has only just begun keeps its device."""
    assert each.device
    device_set = ["--set", "testing"] if each.device.is_clone else []
    gate_run = [str(programs.path_of("gate-run")), "--slots", "0", "--timeout", "0", "--"]
    command = [*gate_run, "xcrun", "simctl", *device_set, "shutdown", each.device.id]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    return (done.stderr.strip() or f"simctl exited with {done.returncode}") if done.returncode else ""
