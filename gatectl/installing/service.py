"""gatectl install, uninstall, start and stop."""

import os
from pathlib import Path
from typing import Annotated

import typer

from gatectl.edit import Edit
from gatectl.gate import open_gate, wait_for
from gatectl.installing import programs, services
from gatectl.installing.services.manager import PATIENCE_S, Manager
from gatectl.output import say
from gatectl.probe import probe
from gatectl.steering import configure
from gated import GateError, __version__, settings
from gated.folders.gate import Gate
from gated.folders.policy import Policy

_STOP_S = 6.0
_RESTART_S = 2.0


def environment() -> dict[str, str]:
    """Returns what the daemon needs to find the same folders as this shell, whose variables a service never sees."""
    return {
        "HOME": os.path.expanduser("~"),
        "GATE_DIR": settings.gate_dir(),
        "GATE_LOCK_DIR": settings.lock_dir(),
        "XDG_CONFIG_HOME": str(Path(settings.file_path()).parents[1]),
        "XDG_STATE_HOME": str(Path(settings.state_dir()).parent),
    }


def is_in_order(manager: Manager) -> bool:
    """Says whether the service is installed for this installation, and its daemon answers and is of this version."""
    is_installed = manager.file.exists() and manager.is_current(programs.path_of("gated"), environment())
    return is_installed and manager.is_loaded() and probe(open_gate()).version == __version__


def _manager() -> Manager:
    manager = services.find()
    if manager is None or not manager.is_usable():
        raise GateError(
            "there is no service manager here: neither launchd nor a systemd user session. Run `gated` under a "
            "supervisor of your own, or as `nohup gated --log ~/gated.log &`. gate-run also works without it"
        )
    if manager.turns_this_process_away():
        raise GateError("launchd turns a sandbox away; run this command in a terminal of your own")
    return manager


def _installed() -> Manager:
    manager = _manager()
    if not manager.file.exists():
        raise GateError("the service is not installed; run `gatectl install`")
    return manager


def _started_by_hand(gate: Gate) -> GateError:
    pid = probe(gate).pid
    return GateError(
        f"a gated that is not the service's is running{f' (pid {pid})' if pid else ''}; end it with SIGTERM"
    )


def _await_daemon(gate: Gate, manager: Manager) -> None:
    if not wait_for(lambda: probe(gate).up, PATIENCE_S):
        raise GateError(f"the service was started, but the daemon does not answer; see {manager.log}")
    say(f"The daemon is running. Its log: {manager.log}")


def _stop(gate: Gate, manager: Manager) -> None:
    if not manager.is_loaded():
        raise _started_by_hand(gate)
    manager.stop()
    if not wait_for(lambda: not gate.has_daemon(), _STOP_S):
        if probe(gate).up:
            raise _started_by_hand(gate)
        manager.unload()  # which ends in SIGKILL
        say("The daemon was frozen, so the service is unloaded; `gatectl start` loads it.")


def _save_variables() -> Edit:
    """A value already in the file stays: it outranks the variable, and may have been set since."""
    edit = Edit(settings.file_path())
    saved = settings.parse(edit.text.encode())
    for key, value in settings.from_variables().items():
        given = os.environ[settings.VARIABLES[key]].strip()
        if key != "timeout" and key not in saved:
            configure.put(edit, key, given)
        elif key != "timeout" and saved[key] != value:
            say(f"{settings.VARIABLES[key]}={given} is not saved: {edit.path} says {key} = {edit.toml()[key]}")
    return edit


def install(dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")] = False) -> None:
    """Run the daemon as a service. Repeat it after an upgrade."""
    program, gate = programs.lasting_path_of("gated"), open_gate()
    manager = (services.find() if dry_run else None) or _manager()
    for value in (str(program), *environment().values()):
        if not value.isprintable():
            raise GateError(f"a service cannot be given the path {value!r}: it has a control character")
    saved, definition = _save_variables(), Edit(manager.file)
    definition.text = manager.definition(program, environment())
    if dry_run:
        saved.show()
        definition.show()
        say("Nothing was changed. The service would be restarted from that definition.")
        return
    os.makedirs(settings.state_dir(), 0o700, exist_ok=True)  # without its log's folder, launchd fails silently
    if gate.has_daemon():
        _stop(gate, manager)
    saved.show()
    saved.save()
    definition.save()
    manager.file.chmod(0o644)  # launchd refuses one that others can write
    manager.unload()
    manager.load()
    say(f"Installed {manager.file}")
    _await_daemon(gate, manager)


def uninstall() -> None:
    """Remove the service. Jobs, settings and history stay."""
    manager = services.find()
    if manager is None or not (manager.file.exists() or manager.is_loaded()):
        say("The service is not installed.")
        return
    manager.uninstall()
    say(f"Removed {manager.file}. gate-run goes on working through the folders.")


def start() -> None:
    """Start the service."""
    manager, gate = _installed(), open_gate()
    settings.parse(settings.read_file())
    if not gate.has_daemon():
        manager.start()
    _await_daemon(gate, manager)


def stop() -> None:
    """Stop the service until `start` or the next login. Jobs go on."""
    gate = Gate(settings.gate_dir())
    found = services.find()
    if gate.has_daemon() and not (found and found.file.exists()):
        raise _started_by_hand(gate)
    manager = _installed()
    # It may be between a crash and its restart, with no process to stop yet.
    if gate.has_daemon() or (manager.is_loaded() and wait_for(gate.has_daemon, _RESTART_S)):
        _stop(gate, manager)
    elif manager.is_loaded() and Policy(gate).fault:
        manager.unload()  # it fails before it can be stopped, over and over
    say("The daemon is stopped. Jobs go on through the folders.")
