"""gatectl setup: changes an agent's settings so that its builds go through the gate."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gatectl.edit import Edit, save_all
from gatectl.gate import open_gate
from gatectl.installing import programs, shims
from gatectl.installing.agents import claude, codex, rule
from gatectl.installing.agents.plan import Plan
from gatectl.installing.agents.record import Record
from gatectl.output import say
from gated import settings
from gated.agents import session, shim
from gated.folders.policy import Policy

AGENTS = {"claude": claude, "codex": codex}


class Agent(StrEnum):
    CLAUDE = "claude"
    CODEX = "codex"


def is_set_up(name: str) -> bool:
    """Even in part. The rule is no sign of it, since agents may share their instructions."""
    return bool(AGENTS[name].plan(wanted=False).changes)


def _is_same(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()


def plans_for(name: str, *, wanted: bool) -> list[Plan]:
    """Reads every file, and writes none."""
    plans = [AGENTS[name].plan(wanted=wanted)]
    for index, path in enumerate(AGENTS[name].instruction_files()):
        if any(_is_same(path, plan.edit.path) for plan in plans):
            continue
        if wanted and index == 0:
            plans.append(rule.plan(path, wanted=True))
        else:
            readers = [other for other in AGENTS if _is_same(path, AGENTS[other].instruction_files()[0])]
            is_shared = any(is_set_up(other) for other in readers if other != name)
            plans.append(rule.plan(path, wanted=is_shared and rule.is_in(path)))
    return plans


def _startup_file() -> Plan:
    plan = Plan(codex.startup_file())
    plan.edit.text = session.script(shim.folder())
    plan.changes = ["+ what Codex's shells read as they start"] * plan.edit.changed
    return plan


def _edits(plans: list[Plan]) -> list[Edit]:
    record = Record()
    for plan in plans:
        record.keep(plan.edit.path, plan.added if plan.stays else None)
    edits = [plan.edit for plan in plans]
    # Should this be killed half way, the record still covers all that is in the files.
    return [record.edit, *edits] if plans[0].stays else [*edits, record.edit]


def setup(
    agent: Annotated[Agent, typer.Argument(metavar="claude|codex")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Take the changes back.")] = False,
) -> None:
    """Put a coding agent's builds behind the gate."""
    if not remove:
        programs.lasting_path_of(shim.PROGRAM)
    plans = plans_for(agent, wanted=not remove)
    if agent == Agent.CODEX and not remove:
        plans.append(_startup_file())
    new_shims = [] if remove else sorted({*shims.present()} - {path.name for path in shims.installed()})
    if not dry_run:
        edits = _edits(plans)
        for edit in edits:
            edit.require_writable("make it writable, or make the changes that --dry-run lists where it comes from")
        if not remove:
            open_gate().prepare()  # a sandbox can open only folders that exist
            os.makedirs(settings.lock_dir(), 0o700, exist_ok=True)
            shims.link(new_shims)
        save_all(edits)
    if new_shims:
        say(shim.folder(), "bold")
        say(f"+ shims for {', '.join(new_shims)}", "green")
    for plan in plans:
        plan.show()
    if not (new_shims or any(plan.changes for plan in plans)):
        say("There is nothing to change.")
    else:
        say("Nothing was changed." if dry_run else f"Done. It applies to new sessions of {agent}.")
        if not (dry_run or remove):
            say("Run `gatectl doctor` in your project: it tries your shell, which may need a line of its own.")
    if any(plan.changes for plan in plans) and not remove and not Policy(open_gate()).auto:
        say("Agents run many quick commands. `gatectl set slots auto` lets those pass the builds.")
