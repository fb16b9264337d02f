"""gatectl doctor."""

import os
from collections.abc import Callable, Iterator

import typer
from rich.text import Text

from gatectl.checking.doctor import agents, apple, daemon, faults, fleet, folders, neighbours, shims
from gatectl.checking.doctor.finding import Finding, from_error
from gatectl.output import say, show, words
from gated import GateError, settings, text
from gated.folders import unheard
from gated.folders.gate import Gate, refusal

_CHECKS: dict[str, Callable[[Gate], Iterator[Finding]]] = {
    "settings": folders.check_settings,
    "folders": folders.check_rights,
    "service": daemon.check_service,
    "daemon": daemon.check_socket,
    "versions": daemon.check_versions,
    "locks": folders.check_locks,
    "fleet": fleet.check_fleet,
    "history": folders.check_history,
    "faults": faults.check_faults,
    "Bash gates": neighbours.check_bash_gates,
    "accounts": neighbours.check_accounts,
    "shims": shims.check_shims,
    "agents": agents.check_agents,
    "MCP": apple.check_servers,
    "simulators": apple.check_simulators,
}
_STYLES = {"ok": "green", "note": "yellow", "FAULT": "bold red"}


def doctor() -> None:
    """Check the installation, and say how to fix what is wrong."""
    if _report(with_ok=True):
        raise typer.Exit(1)


def sum_up() -> None:
    """Prints only what needs attention, and a verdict."""
    if faults := _report(with_ok=False):
        say(
            f"doctor finds {text.count(faults, 'fault')}. After each fix, run `gatectl doctor` again.",
            "bold red",
        )
    else:
        say("doctor finds no fault.", "green")


def _report(*, with_ok: bool) -> int:
    """Returns the number of faults."""
    gate = Gate(settings.gate_dir())
    os.environ.pop(unheard.SESSION, None)  # the refusals that the checks provoke are no news for an agent
    faults: set[Finding] = set()
    for topic, check in _CHECKS.items():
        for finding in _findings(check, gate):
            if finding in faults or (finding.level == "ok" and not with_ok):  # one cause can stop several checks
                continue
            if finding.level == "FAULT":
                faults.add(finding)
            show(Text.assemble((f"{finding.level:7}", _STYLES[finding.level]), words(f"{topic}: {finding.what}")))
            if finding.remedy:
                say(f"{'':7}To fix: {finding.remedy}")
    return len(faults)


def _findings(check: Callable[[Gate], Iterator[Finding]], gate: Gate) -> Iterator[Finding]:
    try:
        try:
            yield from check(gate)
        except OSError as error:
            inside = str(error.filename).startswith((gate.root, settings.lock_dir()))
            raise refusal(gate, error) if inside else GateError(text.cause(error)) from error
    except GateError as error:
        yield from_error(error)
