"""gatectl set, pause, resume and cancel. Each writes to a file or rings a bell, so none needs the daemon."""

import getpass
import os
import re
import time
from contextlib import suppress
from typing import Annotated

import tomlkit
import typer

from gatectl import snapshot
from gatectl.edit import Edit
from gatectl.output import say
from gatectl.probe import probe
from gatectl.services.manager import wait_for
from gated import GateError, explain, settings, text
from gated.folders import bell, files, records
from gated.folders.gate import Gate
from gated.folders.policy import Policy, set_pause
from gated.folders.survey import Survey
from gated.folders.wake import wake
from gated.rules.job import Job

_ENDING_S = 2.0
_FIRST_TABLE = re.compile(r"^([ \t]*(#.*)?\n)*[ \t]*\[", re.MULTILINE)


def _user() -> str:
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return f"uid {os.getuid()}"


def _announce(gate: Gate) -> Policy:
    probe(gate)
    policy = Policy(gate)
    wake(policy)
    return policy


def put(edit: Edit, name: str, value: str) -> None:
    """Sets one value in the settings file's text."""
    document = edit.toml()
    key, dotted, entry = name.partition(".")
    if dotted and key in settings.TABLES:
        words = [word.strip() for word in value.split(",") if word.strip()]
        settings.checked(key, {entry: words or ["none"]}, name)
        table = document.setdefault(key, tomlkit.table())
        if not isinstance(table, dict):
            raise GateError(f"{edit.path}: {key} must be a table; remove that line")
        if words:
            table[entry] = words
        else:
            table.pop(entry, None)
    elif name in settings.TABLES:
        raise GateError(f"name an entry, as in: gatectl set {name}.NAME one,two")
    else:
        settings.checked(name, value, name)
        amount = text.number(value := value.strip())
        typed = value if amount is None else int(amount) if amount.is_integer() else amount
        if name not in document and (table_at := _FIRST_TABLE.search(edit.text)):
            # tomlkit would put it between the table and the comment above it.
            edit.text = edit.text[: table_at.start()] + tomlkit.dumps({name: typed}) + edit.text[table_at.start() :]
            return
        document[name] = typed
    edit.text = document.as_string()


def set_(
    name: Annotated[
        str,
        typer.Argument(
            help="slots, load, timeout, nice, pools.NAME or shims.TOOL.", autocompletion=lambda: list(settings.KEYS)
        ),
    ],
    value: Annotated[str, typer.Argument(help="For a pool or shim, a list with commas; '' removes it.")],
) -> None:
    """Change a setting. It applies at once, and stops no job."""
    gate, edit = snapshot.open_gate(), Edit(settings.file_path())
    settings.from_variables()
    put(edit, name, value)
    edit.save()
    say(f"{name} = {value} in {edit.path}" if value else f"{name} is removed from {edit.path}")
    policy = _announce(gate)
    if policy.fault:
        raise GateError(f"it does not apply yet: {policy.fault}")
    if name in policy.daemon and policy.daemon[name] != policy.file.get(name):
        say("The daemon still has the old value: it is frozen, or reads another file. See `gatectl doctor`.", "red")
        raise typer.Exit(1)


def pause() -> None:
    """Start no more jobs until `resume`. Running jobs go on."""
    gate = snapshot.open_gate()
    gate.prepare()
    notice = Policy(gate).pause() or f"paused by {_user()} at {time.strftime('%Y-%m-%d %H:%M')}"
    set_pause(gate, notice)
    _announce(gate)
    say(f"The gate was {notice}. Running jobs go on; `gatectl resume` opens it.")


def resume() -> None:
    """End a pause."""
    gate = snapshot.open_gate()
    gate.prepare()
    set_pause(gate, "")
    _announce(gate)
    say("The gate is open.")


def _jobs(gate: Gate) -> list[Job]:
    survey = Survey(gate)
    return [*survey.line(), *Survey(gate).holders]  # the holders again, for a job that has started meanwhile


def _ids() -> list[tuple[str, str]]:
    with suppress(GateError, OSError):
        return [(job.id, text.plain(job.label)) for job in _jobs(snapshot.open_gate()) if not job.bash]
    return []


def cancel(
    job_id: Annotated[str, typer.Argument(metavar="ID", help="From `gatectl status`.", autocompletion=_ids)],
    force: Annotated[bool, typer.Option("--force", help="Kill it now, with no time to clean up.")] = False,
) -> None:
    """Stop a running job, or take a waiter out of the line."""
    gate = snapshot.open_gate()
    job = next((job for job in _jobs(gate) if job.id == job_id), None)
    if job is None:
        if not [
            name for name in files.names(gate.kept) if f".{job_id}." in name and files.unlink(f"{gate.kept}/{name}")
        ]:
            raise GateError(f"there is no job {job_id}; `gatectl status` lists them")
        say(f"The kept place of {job_id} is given up.")
        return
    title = explain.title(job)
    if job.gone:
        raise GateError(f"{title} is dead already; `gatectl recover` frees its locks", 1)
    if job.bash or not records.ring(gate, job.name, bell.FORCE if force else bell.STOP, f"cancelled by {_user()}"):
        pid = job.pids[0] if job.pids else job.pid
        raise GateError(f"{title} has no gate-run to ask; if it must stop, end pid {pid} yourself", 1)
    if wait_for(lambda: not records.is_locked(gate, job.name), _ENDING_S):
        say(f"Cancelled {title}.")
    elif force or not job.started_s:
        say(f"{title} has been asked to stop. It seems to be suspended, and stops when it is continued.")
    else:
        say(f"{title} has been asked to stop, and has not ended yet. `gatectl cancel --force {job.id}` kills it.")
