"""Codex's settings. The socket stays closed: Codex has no dependable way to open just one, and the folders do."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path

from tomlkit.exceptions import TOMLKitError

from gatectl.installing.agents import rule
from gatectl.installing.agents.plan import Plan, dotted, gate_folders
from gatectl.installing.agents.record import Where
from gated import GateError
from gated.agents import shim
from gated.folders import sandboxes
from gated.lean import digest

VARIABLES = ("shell_environment_policy", "set")
PATH = (*VARIABLES, "PATH")
FOLDER_VARIABLES = ("GATE_DIR", "GATE_LOCK_DIR")
ROOTS = ("sandbox_workspace_write", "writable_roots")
NO_SANDBOX = ":danger-full-access"
STALE_PATH = f"+ {dotted(PATH)}: a new copy of this shell's"
_COPIED = (*VARIABLES, "GATE_COPIED_PATH")


def settings_path() -> Path:
    return Path(sandboxes.settings_path("codex"))


def instruction_files() -> list[Path]:
    """The one that Codex reads comes first."""
    usual, override = (settings_path().with_name(name) for name in ("AGENTS.md", "AGENTS.override.md"))
    return [override, usual] if override.is_file() and override.stat().st_size else [usual, override]


def startup_file() -> Path:
    """Codex's shells read this, where Claude Code's read what the hook writes."""
    return Path(shim.folder()).with_name("session.sh")


def plan(*, wanted: bool) -> Plan:
    settings, check = Plan(settings_path()), Plan(settings_path())
    settings.root = document = settings.edit.toml()
    try:
        check.root = tomllib.loads(check.edit.text)
        _change(check, wanted)
        _change(settings, wanted)
        if settings.changes:
            settings.edit.text = _with_margins_of(settings.edit.text, document.as_string())
        # The same changes, made to plain data, prove that the new text says nothing else.
        if _pruned(tomllib.loads(settings.edit.text)) != _pruned(check.root):
            raise ValueError("its layout cannot be kept")
    except (ValueError, TOMLKitError) as error:
        raise settings.refusal(f"it cannot be changed safely: {error}") from error
    settings.stays = wanted
    return settings


def _with_margins_of(old: str, new: str) -> str:
    """tomlkit adds blank lines around a new table, and leaves them when the table goes."""
    body, old_body = new.strip("\n"), old.strip("\n")
    return body and (old.replace(old_body, body, 1) if old_body else f"{body}\n")


def _pruned(value: object) -> object:
    if not isinstance(value, dict):
        return value
    return {key: each for key, each in zip(value, map(_pruned, value.values()), strict=True) if each not in ({}, [])}


def _change(settings: Plan, wanted: bool) -> None:
    roots: list[tuple[Where, str]] = [(ROOTS, folder) for folder in gate_folders()]
    has_shims = (settings.get(PATH, str) or "").startswith(f"{shim.folder()}:")
    if not settings.recorded and has_shims and (settings.get(_COPIED) or any(map(rule.is_in, instruction_files()))):
        settings.adopt([VARIABLES, ROOTS], roots)
        settings.added.shims = shim.folder()
    (_add_path if wanted else _remove_path)(settings)
    settings.set_values(_variables() | _profile_entries(settings) if wanted else {})
    uses_roots = settings.get(("sandbox_mode",)) or not settings.get(("default_permissions",))
    settings.set_items(roots if wanted and uses_roots else [])


def _variables() -> dict[Where, str]:
    # With no SHLVL, a bash in the sandbox takes itself for a remote shell, and reads ~/.bashrc in place of BASH_ENV.
    variables = {"SHLVL": "1"}
    startup = re.sub(r"[$`\\]", r"\\\g<0>", str(startup_file()))  # bash expands the value
    if os.environ.get("BASH_ENV", startup) == startup:  # there is room for one file, and the user's own has it first
        variables["BASH_ENV"] = startup
    # Codex may not inherit these, and its builds would then go to another gate.
    moved = zip(FOLDER_VARIABLES, gate_folders(), strict=True)
    variables |= {name: folder for name, folder in moved if os.environ.get(name)}
    return {(*VARIABLES, name): value for name, value in variables.items()}


def _profile_entries(settings: Plan) -> dict[Where, str]:
    """A permission profile ignores writable_roots. Only those that are chosen are opened."""
    default = settings.get(("default_permissions",), str)
    if default and default.startswith(":") and default != NO_SANDBOX and not settings.get(("sandbox_mode",)):
        raise GateError(
            f'{settings.edit.path}: default_permissions = "{default}" is built in, and cannot be given the gate\'s '
            f'folders; name a profile of your own there, such as [permissions.mine] with extends = "{default}"'
        )
    presets = settings.get(("profiles",), Mapping) or {}
    chosen = [default, *(settings.get(("profiles", name, "default_permissions"), str) for name in presets)]
    names = [str(name) for name in chosen if name in (settings.get(("permissions",), Mapping) or {})]
    return {("permissions", name, "filesystem", folder): "write" for name in names for folder in gate_folders()}


def _is_a_copy(settings: Plan) -> bool:
    return bool(settings.get(_COPIED, str) == digest(settings.get(PATH, str) or "", 4))


def _add_path(settings: Plan) -> None:
    """Codex can set PATH but not extend it. So unless the user has set one, this shell's is copied, with its digest."""
    current = settings.get(PATH, str)
    copies = current is None or _is_a_copy(settings)
    folders = (os.environ.get("PATH", os.defpath) if copies else current).split(":")
    path = ":".join([shim.folder(), *(each for each in folders if each not in (shim.folder(), settings.added.shims))])
    if path == current:
        return
    has_shims = (current or "").startswith(f"{shim.folder()}:")
    settings.changes.append(STALE_PATH if copies and has_shims else f"+ {dotted(PATH)}: {shim.folder()} comes first")
    settings.put(PATH, path)
    settings.added.shims = shim.folder()
    if copies:
        settings.put(_COPIED, digest(path, 4))


def _remove_path(settings: Plan) -> None:
    folders, shims = (settings.get(PATH, str) or "").split(":"), settings.added.shims
    if not shims or shims not in folders:
        return
    settings.changes.append(f"- {dotted(PATH)}: {shims} comes first")
    if _is_a_copy(settings):
        settings.delete(PATH)
    else:
        settings.put(PATH, ":".join(each for each in folders if each != shims))
    if settings.get(_COPIED):
        settings.delete(_COPIED)
