"""Codex's settings. The socket stays closed: Codex has no dependable way to open just one, and the folders do."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path

from tomlkit.exceptions import TOMLKitError

from gatectl.installing.agents import migrate, rule, startup
from gatectl.installing.agents.plan import Plan, dotted, gate_folders
from gatectl.installing.agents.record import Where
from gated import GateError
from gated.agents import shim
from gated.folders import sandboxes

VARIABLES = ("shell_environment_policy", "set")
PATH = (*VARIABLES, "PATH")
FOLDER_VARIABLES = ("GATE_DIR", "GATE_LOCK_DIR")
ROOTS = ("sandbox_workspace_write", "writable_roots")
NO_SANDBOX = ":danger-full-access"


def settings_path() -> Path:
    return Path(sandboxes.settings_path("codex"))


def instruction_files() -> list[Path]:
    """The one that Codex reads comes first."""
    usual, override = (settings_path().with_name(name) for name in ("AGENTS.md", "AGENTS.override.md"))
    return [override, usual] if override.is_file() and override.stat().st_size else [usual, override]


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
    migrate.take_over_codex(settings, PATH, roots, shim.folder(), has_rule=any(map(rule.is_in, instruction_files())))
    migrate.adopt_from_another_machine(settings, VARIABLES, ROOTS, [where[-1] for where in _variables()])
    _remove_path(settings)
    # The user's own BASH_ENV and ZDOTDIR stay on record, though this shell may lack them.
    theirs = {where: value for where, value in settings.added.values if where[-1].startswith(startup.THEIRS)}
    settings.set_values(theirs | _variables() | _profile_entries(settings) if wanted else {})
    uses_roots = settings.get(("sandbox_mode",)) or not settings.get(("default_permissions",))
    settings.set_items(roots if wanted and uses_roots else [])


def _variables() -> dict[Where, str]:
    """The folders are given too, since a sandbox may not be told where the temporary folder is."""
    variables = startup.variables(os.environ) | dict(zip(FOLDER_VARIABLES, gate_folders(), strict=True))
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


def _remove_path(settings: Plan) -> None:
    """Up to 0.4.0, the shims went in front of a PATH that the user had given Codex."""
    folders, shims = (settings.get(PATH, str) or "").split(":"), settings.added.shims
    if not shims or shims not in folders:
        return
    settings.changes.append(f"- {dotted(PATH)}: {shims} comes first")
    settings.put(PATH, ":".join(each for each in folders if each != shims))
