"""Checks of the shims."""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from gatectl.checking.doctor.finding import Finding, fault, note, ok
from gatectl.installing import shims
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
        if not path.exists() or path.resolve() not in working:
            findings.append(fault(f"{path} leads to an installation that is gone", "gatectl shims install"))
        elif shim.folder() in launch.search_path() and first and not launch.is_shim(first):
            findings.append(fault(f"{first} comes before its shim on PATH", f"put {shim.folder()} first"))
    if any(map(shims.is_outdated, working)):
        findings.append(note("they were made by an earlier version, or another installation", "gatectl shims install"))
    if idle := [name for name in names if not shim.candidates(name)]:
        remedy = f"install the tool, or `gatectl shims remove {' '.join(idle)}`"
        findings.append(note(f"{', '.join(idle)} seems installed, but only its shim is on PATH", remedy))
    if missing := [name for name in shims.present() if name not in names]:
        findings.append(note(f"there is none for {', '.join(missing)}", "gatectl shims install"))
    yield from findings or [ok(", ".join(names) or "none is needed")]


def _starts(program: Path) -> bool:
    """Under its own name, a shim's program only refuses."""
    try:
        return subprocess.run([program], capture_output=True).returncode == 125
    except OSError:  # it is gone, or its Python is
        return False
