"""Codex's settings. The socket stays closed: Codex has no dependable way to open just one, and the folders do."""

import os
import re
import tomllib
from pathlib import Path

from tomlkit.exceptions import TOMLKitError

from gatectl.edit import Edit
from gatectl.installing.agents.plan import Plan, gate_folders, instructions
from gated.agents import shim
from gated.lean import digest

_PATH = "shell_environment_policy.set.PATH"
_COPIED = "shell_environment_policy.set.GATE_COPIED_PATH"
_BLANKET = re.compile(r"""pattern\s*=\s*\[\s*["'][^"']*gate-run["']\s*(,\s*["']--["']\s*)?,?\s*\]""")


def home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")


def plan(*, wanted: bool) -> list[Plan]:
    settings, check = (Plan(home() / "config.toml", wanted=wanted) for _ in range(2))
    settings.root = document = settings.edit.toml()
    try:
        check.root = tomllib.loads(check.edit.text)
        _change(check)
        _change(settings)
        if settings.changes:
            settings.edit.text = re.sub(r"\n+\Z", "\n", document.as_string()).lstrip("\n")
        # The same changes, made to plain data, prove that the new text says nothing else.
        if _pruned(tomllib.loads(settings.edit.text)) != _pruned(check.root):
            raise ValueError("its layout cannot be kept")
    except (ValueError, TOMLKitError) as error:
        raise settings.refusal(f"it cannot be changed safely: {error}") from error
    usual, override = home() / "AGENTS.md", home() / "AGENTS.override.md"  # Codex reads the second, if it can
    files = [override, usual] if override.is_file() and override.stat().st_size else [usual, override]
    files = list(dict.fromkeys(path.resolve() for path in files))
    return [settings, *(instructions(path, wanted=wanted and path == files[0]) for path in files)]


def _pruned(value: object) -> object:
    if not isinstance(value, dict):
        return value
    return {key: each for key, each in zip(value, map(_pruned, value.values()), strict=True) if each not in ({}, [])}


def _change(settings: Plan) -> None:
    _path(settings)
    for folder in gate_folders():
        settings.list_item("sandbox_workspace_write.writable_roots", folder)


def _path(settings: Plan) -> None:
    """Codex can set PATH but not extend it. So unless the user has set one, this shell's is copied, with its digest."""
    current = settings.get(_PATH, str)
    if (current is not None and current.split(":")[0] == shim.folder()) == settings.wanted:
        return
    settings.changes.append(f"{'+' if settings.wanted else '-'} {_PATH}: {shim.folder()} comes first")
    if copied := settings.get(_COPIED, str):
        settings.delete(_COPIED)
    if not settings.wanted and copied == digest(current, 4):
        settings.delete(_PATH)
        return
    folders = [each for each in (current or os.environ.get("PATH", os.defpath)).split(":") if each != shim.folder()]
    settings.put(_PATH, path := ":".join([shim.folder()] * settings.wanted + folders))
    if current is None:
        settings.put(_COPIED, digest(path, 4))


def obstacles() -> list[tuple[str, str]]:
    """Settings of the user's own that defeat the set-up, each with its remedy."""
    if Edit(home() / "config.toml").toml().get("sandbox_mode") == "read-only":
        return [('sandbox_mode = "read-only" lets no build into the gate', 'make it "workspace-write"')]
    return []


def blanket_rules() -> list[str]:
    """Rules that let any command out of the sandbox, as long as it starts with gate-run."""
    paths = sorted((home() / "rules").glob("*.rules"))
    return [f"a prefix_rule in {path}" for path in paths if _BLANKET.search(path.read_text(errors="replace"))]
