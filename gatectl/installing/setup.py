"""gatectl setup: the shims, the agents, `auto` and the service, or one agent alone."""

import os
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gatectl.checking import doctor
from gatectl.edit import save_all
from gatectl.gate import announce, open_gate
from gatectl.installing import agents, programs, service, services, shims
from gatectl.installing.agents import other_folders, startup
from gatectl.installing.agents.plan import Plan, show_changes
from gatectl.installing.agents.record import Record
from gatectl.output import say
from gatectl.probe import probe
from gatectl.steering import configure
from gated import GateError, settings
from gated.agents import shim
from gated.folders.policy import Policy

_AUTO = (("slots",), settings.AUTO)  # as the record has it


class Agent(StrEnum):
    CLAUDE = "claude"
    CODEX = "codex"
    OPENCODE = "opencode"


def setup(
    agent: Annotated[Agent | None, typer.Argument(metavar="[claude|codex|opencode]", help="Only this agent.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")] = False,
    remove: Annotated[bool, typer.Option("--remove", help="Take the changes back.")] = False,
) -> None:
    """Set up your agents and the service; --remove undoes it."""
    if not remove:
        programs.lasting_path_of(shim.PROGRAM)
    if agent:
        _one_agent(agent, dry_run=dry_run, remove=remove)
    elif remove:
        _remove_all(dry_run=dry_run)
    else:
        _add_all(dry_run=dry_run)


def _one_agent(name: str, *, dry_run: bool, remove: bool) -> None:
    plans = agents.plans_for(name, wanted=False) if remove else _plans_to_add([name])
    if not _carry_out(plans, dry_run=dry_run, remove=remove):
        say("There is nothing to change.")
        return
    say("Nothing was changed." if dry_run else f"Done. It applies to new sessions of {name}.")
    if not (dry_run or remove):
        say("Run `gatectl doctor` in your project: it tries your shell, and reads the project's settings.")
    if not (remove or Policy(open_gate()).auto):
        say("Agents run many quick commands. `gatectl set slots auto` lets those pass the builds.")


def _add_all(*, dry_run: bool) -> None:
    names = list(filter(agents.is_present, agents.AGENTS))
    has_changed = _carry_out([_auto(wanted=True), *_plans_to_add(names)], dry_run=dry_run, remove=False)
    if not names:
        say('No agent that it knows is here. For any other shell: export PATH="$(gatectl shims path):$PATH"')
    manager = services.find()
    if manager and not manager.is_usable():
        manager = None
    lacks_the_service = manager is not None and not service.is_in_order(manager)
    if not manager and dry_run:  # Otherwise doctor says so below.
        say("There is no service manager here. Jobs also queue without the daemon.")
    elif manager and lacks_the_service:
        say(str(manager.file), "bold")
        say("+ the service, which runs the daemon", "green")
    if dry_run:
        say("Nothing was changed." if has_changed or lacks_the_service else "There is nothing to change.")
        return
    if lacks_the_service:
        service.install()
    announce(open_gate())
    if has_changed and names:
        say(f"Start new sessions of {' and '.join(names)} to use the gate.")
    doctor.sum_up()


def _remove_all(*, dry_run: bool) -> None:
    plans = [plan for name in agents.AGENTS for plan in agents.plans_for(name, wanted=False, with_the_others=True)]
    has_changed = _carry_out([_auto(wanted=False), *_once_each(plans)], dry_run=dry_run, remove=True)
    if names := [path.name for path in shims.installed()]:
        say(shim.folder(), "bold")
        say(f"- shims for {', '.join(names)}", "red")
    manager = services.find()
    if has_a_service := bool(manager and manager.file.exists()):
        say("- the service", "red")
    for folder in (each for name in agents.AGENTS for each in other_folders.of(name) if each.is_set_up):
        say(f"{folder.settings.parent} is set up too, and stays so until you run: {folder.setup_command} --remove")
    if dry_run:
        say("Nothing was changed." if has_changed or names or has_a_service else "There is nothing to change.")
        return
    has_retired_shims = bool(shims.unlink([]))
    if has_a_service:
        service.uninstall()
    elif pid := probe(open_gate()).pid:
        say(f"A daemon that was started by hand is still running. `kill {pid}` stops it.")
    say("gated is no longer set up. Once no job or agent's session is running, you can uninstall it and delete these:")
    for path, what in _leftovers(has_retired_shims=has_retired_shims):
        if os.path.exists(path):
            say(f"{path}: {what}")


def _leftovers(*, has_retired_shims: bool) -> Iterator[tuple[str, str]]:
    yield settings.state_dir(), "the history and the daemon's log"
    yield settings.file_path(), "your settings"
    for_cmake = ". If you delete them, configure your CMake build folders anew"
    yield os.path.dirname(shim.folder()), "the shims' scripts" + (for_cmake if has_retired_shims else "")
    yield settings.gate_dir(), "the queue, which ios-build-gate shares if you use that"
    yield settings.lock_dir(), "the named locks, which your own scripts may share"


def _plans_to_add(names: list[str]) -> list[Plan]:
    plans = [plan for name in names for plan in agents.plans_for(name, wanted=True, with_the_others=len(names) > 1)]
    for plan in plans:
        if agents.is_same(plan.edit.path, Path(settings.file_path())):
            raise GateError(f"{plan.edit.path} is gated's own settings file, not an agent's. Nothing was changed")
    return _once_each([*plans, *startup.plans()] if {Agent.CODEX, Agent.OPENCODE} & {*names} else plans)


def _once_each(plans: list[Plan]) -> list[Plan]:
    """Two agents may share their instructions. If one of them wants the rule there, it stays."""
    chosen: list[Plan] = []
    for plan in sorted(plans, key=lambda plan: not plan.stays):
        if not any(agents.is_same(plan.edit.path, other.edit.path) for other in chosen):
            chosen.append(plan)
    return [plan for plan in plans if plan in chosen]


def _auto(*, wanted: bool) -> Plan:
    """A value that the owner has written stays."""
    plan = Plan(Path(settings.file_path()))
    slots = settings.parse(plan.edit.text.encode()).get("slots")
    if wanted and slots is None:
        configure.put(plan.edit, "slots", settings.AUTO)
        plan.added.values, plan.changes = [_AUTO], ['+ slots = "auto"']
    elif not wanted and slots == settings.AUTO and _AUTO in plan.added.values:
        document = plan.edit.toml()
        del document["slots"]
        plan.edit.text, plan.changes = document.as_string(), ['- slots = "auto"']
    plan.stays = wanted and _AUTO in plan.added.values
    return plan


def _carry_out(plans: list[Plan], *, dry_run: bool, remove: bool) -> bool:
    """Lists the changes, and makes all of them or none. Says whether there are any."""
    new_shims = [] if remove else sorted({*shims.present()} - {path.name for path in shims.installed()})
    if not dry_run:
        record = Record()
        for plan in plans:
            record.keep(plan.edit.path, plan.added if plan.stays else None)
        # Should this be killed half way, the record still covers all that is in the files.
        edits = [plan.edit for plan in plans]
        edits = [*edits, record.edit] if remove else [record.edit, *edits]
        for edit in edits:
            edit.require_writable("make it writable, or make the changes that --dry-run lists where it comes from")
        if not remove:
            open_gate().prepare()  # a sandbox can open only folders that exist
            os.makedirs(settings.lock_dir(), 0o700, exist_ok=True)
            shims.link(new_shims)
            shims.forget_removals()
        save_all(edits)
    if new_shims:
        say(shim.folder(), "bold")
        say(f"+ shims for {', '.join(new_shims)}", "green")
    show_changes(plans)
    return bool(new_shims) or any(plan.changes for plan in plans)
