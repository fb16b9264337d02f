"""gatectl pause, resume and promote."""

import getpass
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated

import typer

from gatectl.gate import announce, open_gate
from gatectl.output import say
from gated import GateError, explain, text
from gated.folders import records
from gated.folders.gate import Gate
from gated.folders.policy import Policy, set_pause
from gated.folders.scan import Scan
from gated.rules.holder import BashGate, Holder, KeyOwner
from gated.rules.waiter import BashWaiter, Waiter

_FOR = ", for "


def user() -> str:
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return f"uid {os.getuid()}"


def pause(
    length: Annotated[str | None, typer.Option("--for", metavar="TIME", help="End by itself, as after 20m.")] = None,
) -> None:
    """Start no more jobs. Running jobs go on."""
    length_s = None if length is None else text.seconds(length)
    if length is not None and not length_s:
        raise GateError(f"--for needs {text.A_TIME}, above 0, not {length!r:.60}")
    gate = open_gate()
    gate.prepare()
    notice = Policy(gate).pause()
    if length_s or not notice or _FOR in notice:  # or else it stays as it is, since the file's age is the pause's
        notice = f"paused by {user()} at {time.strftime('%Y-%m-%d %H:%M')}"
        notice += f"{_FOR}{text.span(length_s)}" if length_s else ""
        set_pause(gate, notice, length_s and time.time() + length_s)
    announce(gate)
    say(f"The gate was {notice}. Running jobs go on; {explain.end_of_a_pause()}.")


def resume() -> None:
    """End a pause."""
    gate = open_gate()
    gate.prepare()
    set_pause(gate, "")
    announce(gate)
    say("The gate is open.")


def parties(gate: Gate) -> list[Holder | Waiter]:
    snapshot = Scan(gate).snapshot
    return [*snapshot.queue, *(each for each in snapshot.holders if not isinstance(each, KeyOwner))]


def ids() -> list[tuple[str, str]]:
    with suppress(GateError, OSError):  # completion has no way to say so
        ours = (each for each in parties(open_gate()) if not isinstance(each, BashGate | BashWaiter))
        return [(each.tag.id, text.plain(each.tag.label)) for each in ours]
    return []


def no_such_job(job_id: str, known: Iterable[str]) -> GateError:
    return GateError(
        f"there is no job {job_id}; {text.did_you_mean(job_id, known) or '`gatectl status` lists their ids'}"
    )


def promote(
    job_id: Annotated[str, typer.Argument(metavar="ID", help="From `gatectl status`.", autocompletion=ids)],
) -> None:
    """Move a waiting job to the front.

    A pause and the brake then let it through.
    """
    gate = open_gate()
    present = parties(gate)
    job = next((each for each in present if each.tag.id == job_id), None)
    if job is None:
        raise no_such_job(job_id, (each.tag.id for each in present))
    if not isinstance(job, Waiter) or isinstance(job, BashWaiter):
        cause = "follows a rule of its own" if isinstance(job, BashWaiter) else "is not waiting"
        raise GateError(f"{job.tag.title} {cause}, so it cannot be promoted", 1)
    records.set_note(gate, job.name, records.PROMOTED, time.monotonic())
    announce(gate)
    say(f"{job.tag.title} is first in line.")
