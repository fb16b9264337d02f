"""Codex's settings. The socket stays closed: Codex has no dependable way to open just one, and the folders do."""

import os
import re
from pathlib import Path

from gatectl.setup.plan import Plan, gate_folders, instructions
from gated.agents import shim

_PATH = "shell_environment_policy.set.PATH"
_COPIED = "shell_environment_policy.set.GATE_PATH_COPIED_BY"
_BLANKET = re.compile(r"""pattern\s*=\s*\[\s*["'][^"']*gate-run["']\s*(,\s*["']--["']\s*)?,?\s*\]""")


def home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")


def plan(*, wanted: bool) -> list[Plan]:
    settings = Plan(home() / "config.toml", wanted=wanted)
    settings.root = document = settings.edit.toml()
    _path(settings)
    for folder in gate_folders():
        settings.list_item("sandbox_workspace_write.writable_roots", folder)
    if settings.changes:
        settings.edit.text = document.as_string()
    if settings.changes and not wanted:  # the blank line that stood before a table
        settings.edit.text = re.sub(r"\n+\Z", "\n", settings.edit.text).lstrip("\n")
    override = home() / "AGENTS.override.md"  # which Codex reads in place of AGENTS.md
    has_override = override.is_file() and override.stat().st_size > 0
    rules = [instructions(home() / "AGENTS.md", wanted=wanted and not has_override)]
    return [settings, *rules, instructions(override, wanted=wanted and has_override)]


def _path(settings: Plan) -> None:
    """Codex can set PATH but not extend it. So unless the user has set one, this shell's is copied, and marked so."""
    current = settings.get(_PATH, str)
    if (current is not None and current.split(":")[0] == shim.folder()) == settings.wanted:
        return
    settings.changes.append(f"{'+' if settings.wanted else '-'} {_PATH}: {shim.folder()} comes first")
    if not settings.wanted and settings.get(_COPIED, str):
        settings.delete(_COPIED)
        settings.delete(_PATH)
        return
    folders = [each for each in (current or os.environ.get("PATH", os.defpath)).split(":") if each != shim.folder()]
    settings.put(_PATH, ":".join([shim.folder()] * settings.wanted + folders))
    if current is None:
        settings.put(_COPIED, "gatectl setup")


def blanket_rules() -> list[str]:
    """Rules that let any command out of the sandbox, as long as it starts with gate-run."""
    paths = sorted((home() / "rules").glob("*.rules"))
    return [f"a prefix_rule in {path}" for path in paths if _BLANKET.search(path.read_text(errors="replace"))]
