"""Checks of the agents' set-up. An agent is called set up only once its shell has been seen to get the gate."""

from collections.abc import Iterator

from gatectl.checking.doctor import claude, codex, opencode
from gatectl.checking.doctor.finding import Finding, fault, from_error, note, ok
from gatectl.installing import agents
from gatectl.installing.agents import other_folders
from gated import GateError
from gated.folders.gate import Gate

_CHECKS = {"claude": claude, "codex": codex, "opencode": opencode}


def check_agents(gate: Gate) -> Iterator[Finding]:
    for name, agent in agents.AGENTS.items():
        try:
            if agent.settings_path().parent.is_dir():
                yield from _check(name)
            for folder in other_folders.of(name):
                if not folder.is_set_up:
                    yield note(f"{name} is not set up in {folder.settings.parent}", folder.setup_command)
            for each in _CHECKS[name].blanket_rules():
                yield fault(
                    f"{each} covers every command that gate-run can run", "remove it, or name the command in it"
                )
        except GateError as error:  # the other agent is still worth checking
            yield from_error(error)


def _check(name: str) -> Iterator[Finding]:
    remedy = f"gatectl setup {name}"
    if not agents.is_set_up(name):
        yield note(f"{name} is not set up, so its builds may bypass the gate", remedy)
        return
    findings = list(_CHECKS[name].obstacles())
    yield from findings
    plans = agents.plans_for(name, wanted=True)
    if missing := [f"{plan.edit.path} {_what(plan.changes)}" for plan in plans if plan.changes]:
        yield fault(f"{name} is only partly set up: {' and '.join(missing)}", remedy)
    elif not findings:
        findings = list(_CHECKS[name].trial())
        yield from findings
        if all(finding.level != "FAULT" for finding in findings):
            yield ok(f"{name} is set up")


def _what(changes: list[str]) -> str:
    if "<!--" in changes[0]:
        return "lacks the current rule about builds"
    added = [change for change in changes if change.startswith("+")]
    names = ", ".join(dict.fromkeys(change[2:].partition(":")[0] for change in added or changes))
    return f"lacks {names}" if added else f"has a leftover in {names}"
