"""gatectl setup: changes an agent's settings so that its builds go through the gate."""

import os
from enum import StrEnum
from typing import Annotated

import typer

from gatectl.gate import open_gate
from gatectl.installing import programs, shims
from gatectl.installing.agents import claude, codex
from gatectl.output import say
from gated import settings
from gated.agents import shim
from gated.folders.policy import Policy

AGENTS = {"claude": claude, "codex": codex}


class Agent(StrEnum):
    CLAUDE = "claude"
    CODEX = "codex"


def setup(
    agent: Annotated[Agent, typer.Argument(metavar="claude|codex")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Take the changes back.")] = False,
) -> None:
    """Put a coding agent's builds behind the gate."""
    if not remove:
        programs.lasting_path_of(shim.PROGRAM)
    plans = AGENTS[agent].plan(wanted=not remove)  # reads every file before any is written
    new_shims = [] if remove else sorted({*shims.present()} - {path.name for path in shims.installed()})
    if not (dry_run or remove):
        open_gate().prepare()  # a sandbox can open only folders that exist
        os.makedirs(settings.lock_dir(), 0o700, exist_ok=True)
        shims.link(new_shims)
    if new_shims:
        say(shim.folder(), "bold")
        say(f"+ shims for {', '.join(new_shims)}", "green")
    for plan in plans:
        plan.show()
        if not dry_run:
            plan.edit.save()
    if not (new_shims or any(plan.changes for plan in plans)):
        say("There is nothing to change.")
    else:
        say("Nothing was changed." if dry_run else f"Done. It applies to new sessions of {agent}.")
    if any(plan.changes for plan in plans) and not remove and not Policy(open_gate()).auto:
        say("Agents run many quick commands. `gatectl set slots auto` lets those pass the builds.")
