"""Checks of the shims and of the agents' settings."""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from gatectl.checking.doctor.finding import Finding, fault, note, ok
from gatectl.installing import agents, shims
from gated import launch
from gated.agents import shim
from gated.folders.gate import Gate


def check_shims(gate: Gate) -> Iterator[Finding]:
    installed = shims.installed()
    names = [path.name for path in installed]
    findings = []
    working = {program for program in {path.resolve() for path in installed} if _starts(program)}
    for path in installed:
        first = shutil.which(path.name)
        if path.resolve() not in working:
            findings.append(fault(f"{path} leads to an installation that is gone", "gatectl shims install"))
        elif shim.folder() in launch.search_path() and first and not shim.is_shim(first):
            findings.append(fault(f"{first} comes before its shim on PATH", f"put {shim.folder()} first"))
    outdated = {path.name for path in installed if path.resolve() in working and shims.is_outdated(path)}
    if shims.XCRUN in outdated:
        level = fault if shim.candidates("flutter") else note
        findings.append(level("the one for xcrun breaks Flutter on Apple silicon", "gatectl shims install"))
    if outdated:
        findings.append(note("a PYTHONHOME would break those that an earlier version made", "gatectl shims install"))
    if missing := [name for name in shims.present() if name not in names]:
        findings.append(note(f"there is none for {', '.join(missing)}", "gatectl shims install"))
    yield from findings or [ok(", ".join(names) or "none is needed")]


def _starts(program: Path) -> bool:
    """Under its own name, a shim's program only refuses."""
    try:
        return subprocess.run([program], capture_output=True).returncode == 125
    except OSError:  # it is gone, or its Python is
        return False


def check_agents(gate: Gate) -> Iterator[Finding]:
    for name, agent in agents.AGENTS.items():
        if not agent.home().is_dir():
            continue
        remedy = f"gatectl setup {name}"
        missing = [f"{plan.edit.path} lacks {_what(plan.changes)}" for plan in agent.plan(wanted=True) if plan.changes]
        if not missing:
            yield ok(f"{name} is set up")
        elif any(plan.changes for plan in agent.plan(wanted=False)):
            yield fault(f"{name} is only partly set up: {' and '.join(missing)}", remedy)
        else:
            yield note(f"{name} is not set up, so its builds may bypass the gate", remedy)
        yield from (fault(f"{name}: {what}", remedy) for what, remedy in agent.obstacles())
        for rule in agent.blanket_rules():
            yield fault(f"{rule} covers every command that gate-run can run", "remove it, or name the command in it")


def _what(changes: list[str]) -> str:
    if "<!--" in changes[0]:
        return "the current rule about builds"
    return ", ".join(dict.fromkeys(change[2:].partition(":")[0] for change in changes))
