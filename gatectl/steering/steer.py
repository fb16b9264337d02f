"""gatectl pause, resume, promote and cancel."""

import getpass
import os
import time
from contextlib import suppress
from typing import Annotated

import typer

from gatectl.gate import announce, open_gate, wait_for
from gatectl.output import say
from gated import GateError, explain, host, text
from gated.folders import bell, files, records
from gated.folders.evidence import survivors
from gated.folders.gate import Gate
from gated.folders.policy import Policy, set_pause
from gated.folders.scan import Scan
from gated.rules.model import BashGate, BashWaiter, Holder, KeyOwner, Remains, Running, Waiter

_ENDING_S = 2.0


def _user() -> str:
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return f"uid {os.getuid()}"


def pause() -> None:
    """Start no more jobs until `resume`. Running jobs go on."""
    gate = open_gate()
    gate.prepare()
    notice = Policy(gate).pause() or f"paused by {_user()} at {time.strftime('%Y-%m-%d %H:%M')}"
    set_pause(gate, notice)
    announce(gate)
    say(f"The gate was {notice}. Running jobs go on; `gatectl resume` opens it.")


def resume() -> None:
    """End a pause."""
    gate = open_gate()
    gate.prepare()
    set_pause(gate, "")
    announce(gate)
    say("The gate is open.")


def _parties(gate: Gate) -> list[Holder | Waiter]:
    snapshot = Scan(gate).snapshot
    return [*snapshot.line, *(each for each in snapshot.holders if not isinstance(each, KeyOwner))]


def _ids() -> list[tuple[str, str]]:
    with suppress(GateError, OSError):  # completion has no way to say so
        ours = (each for each in _parties(open_gate()) if not isinstance(each, BashGate | BashWaiter))
        return [(each.tag.id, text.plain(each.tag.label)) for each in ours]
    return []


def promote(
    job_id: Annotated[str, typer.Argument(metavar="ID", help="From `gatectl status`.", autocompletion=_ids)],
) -> None:
    """Move a waiter to the front, and let it through a pause."""
    gate = open_gate()
    job = next((each for each in _parties(gate) if each.tag.id == job_id), None)
    if job is None:
        raise GateError(f"there is no job {job_id}; `gatectl status` lists them")
    if not isinstance(job, Waiter) or isinstance(job, BashWaiter):
        cause = "follows a rule of its own" if isinstance(job, BashWaiter) else "is not waiting"
        raise GateError(f"{explain.title(job.tag)} {cause}, so it cannot be promoted", 1)
    records.set_note(gate, job.name, records.PROMOTED, time.monotonic())
    announce(gate)
    say(f"{explain.title(job.tag)} is first in line.")


def cancel(
    job_id: Annotated[str, typer.Argument(metavar="ID", help="From `gatectl status`.", autocompletion=_ids)],
    force: Annotated[bool, typer.Option("--force", help="Kill it now, with no time to clean up.")] = False,
) -> None:
    """Stop a running job, or take a waiter out of the line."""
    gate = open_gate()
    job = next((each for each in _parties(gate) if each.tag.id == job_id), None)
    if job is None:
        if not [
            name for name in files.names(gate.kept) if f".{job_id}." in name and files.unlink(f"{gate.kept}/{name}")
        ]:
            raise GateError(f"there is no job {job_id}; `gatectl status` lists them")
        say(f"The kept place of {job_id} is given up.")
        return
    title = explain.title(job.tag)
    if isinstance(job, Remains):
        raise GateError(f"{title} is dead already; `gatectl recover` frees its locks", 1)
    if not records.ring(gate, job.name, bell.FORCE if force else bell.STOP, f"cancelled by {_user()}"):
        raise GateError(f"{title} has no gate-run to ask; if it must stop, end {_to_end(gate, job)} yourself", 1)

    def has_ended() -> bool:
        if force:  # again and again, since a job that has only just started has no such bell yet
            bell.ring(f"{gate.jobs}/{job.name}/{records.GUARDIAN_BELL}")
        return not records.is_locked(gate, job.name)

    if wait_for(has_ended, _ENDING_S):
        say(f"Cancelled {title}.")
    elif force or isinstance(job, Waiter):
        say(f"{title} has been asked to stop, but has not. If it stays suspended, end {_to_end(gate, job)} yourself.")
    else:
        say(f"{title} has been asked to stop, and has not ended yet. `gatectl cancel --force {job_id}` kills it.")


def _living(job: Holder | Waiter) -> list[int]:
    """Its gate-run and its command, by the pids that they have here."""
    if isinstance(job, Running):
        pids = host.local_pids(job.job.space, (job.pid, *job.claim.pids[:1])) or ()
        return [pid for pid in pids if host.lives(pid, job.claim.stamp)]
    return list(host.local_pids(job.job.space, (job.job.pid,)) or ()) if isinstance(job, Waiter) else [job.pid]


def _to_end(gate: Gate, job: Holder | Waiter) -> str:
    """The processes that keep it in the gate."""
    pids = _living(job) + (survivors(gate, job.name, job.job.space) if isinstance(job, Running) else [])
    return ", ".join(f"pid {pid}" for pid in pids) or "its processes, which can't be seen from here,"
