"""What can defeat Codex's set-up."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from gatectl.checking.doctor import shell
from gatectl.checking.doctor.finding import Finding, fault
from gatectl.installing.agents import codex, startup
from gatectl.installing.agents.plan import Plan, dotted, gate_folders, project_folders
from gatectl.installing.agents.record import Where

_BLANKET = re.compile(r"""pattern\s*=\s*\[\s*["'][^"']*gate-run["']\s*(,\s*["']--["']\s*)?,?\s*\]""")
_INCLUDE_ONLY, _FILTERS = (("shell_environment_policy", key) for key in ("include_only", "filters"))


def _homes() -> list[Path]:
    return [codex.settings_path().parent, *(folder / ".codex" for folder in project_folders())]


class _Settings:
    """The user's, overruled by the project's."""

    def __init__(self) -> None:
        self.layers = [Plan(home / "config.toml") for home in _homes()]
        for layer in self.layers:
            layer.root = layer.edit.toml().unwrap()

    def source(self, where: Where) -> Plan:
        return next((layer for layer in reversed(self.layers) if layer.get(where) is not None), self.layers[0])

    def get(self, where: Where, kind: type = object) -> Any:
        return self.source(where).get(where, kind)

    def table(self, where: Where) -> dict[str, Any]:
        return {key: value for layer in self.layers for key, value in (layer.get(where, Mapping) or {}).items()}

    def fault(self, where: Where, what: str, remedy: str) -> Finding:
        return fault(f"codex: {dotted(where)} in {self.source(where).edit.path} {what}", remedy)


def _left_out(roots: list[str]) -> str:
    opened = [os.path.realpath(os.path.expanduser(str(root))) for root in roots]
    return " and ".join(each for each in gate_folders() if not any(map(Path(each).is_relative_to, opened)))


def _writable_in(settings: _Settings, profile: str) -> list[str]:
    entries: dict[str, Any] = {}
    seen = set()
    while profile and profile not in seen:
        seen.add(profile)
        entries = settings.table(("permissions", profile, "filesystem")) | entries
        profile = settings.get(("permissions", profile, "extends"), str)
    return [path for path, access in entries.items() if access == "write"]


def obstacles() -> Iterator[Finding]:
    settings = _Settings()
    mode, profile = settings.get(("sandbox_mode",)), settings.get(("default_permissions",), str)
    if mode == "read-only":
        yield settings.fault(("sandbox_mode",), 'is "read-only", which lets no build in', 'make it "workspace-write"')
    elif profile and not mode:
        if profile != codex.NO_SANDBOX and (closed := _left_out(_writable_in(settings, profile))):
            remedy = f'name a profile of your own, whose filesystem table gives "write" to {closed}'
            yield settings.fault(("default_permissions",), f'is "{profile}", which shuts the gate out', remedy)
    elif mode != "danger-full-access" and settings.source(codex.ROOTS) is not settings.layers[0]:
        closed = _left_out(settings.get(codex.ROOTS, list))
        if closed:
            yield settings.fault(codex.ROOTS, "overrules yours, and shuts the gate out", f"add {closed} to it")
    where = (*codex.VARIABLES, "ZDOTDIR" if shell.is_zsh() else "BASH_ENV")
    if settings.source(where) is not settings.layers[0]:
        yield settings.fault(where, "overrules yours, which leads to the gate", "remove it")
    for name, folder in zip(codex.FOLDER_VARIABLES, gate_folders(), strict=True):
        given = settings.get(where := (*codex.VARIABLES, name), str)
        is_setups = (where, given) in settings.source(where).added.values
        if given and not is_setups and os.path.realpath(os.path.expanduser(given)) != folder:
            yield settings.fault(where, f"is not {folder}, so its builds have a gate of their own", "remove it")
    yield from _dropped_variables(settings)


def _dropped_variables(settings: _Settings) -> Iterator[Finding]:
    """A list of the variables to include binds even those that the same file sets."""
    needed = ["PATH", *codex.FOLDER_VARIABLES, *(["ZDOTDIR"] if shell.is_zsh() else ["BASH_ENV", "SHLVL"])]
    included = [pattern for pattern, action in settings.table(_FILTERS).items() if action == "include"]
    for where, patterns in {_INCLUDE_ONLY: settings.get(_INCLUDE_ONLY, list), _FILTERS: included}.items():
        kept = {name for name in needed for pattern in patterns or [] if fnmatchcase(name, str(pattern).upper())}
        if patterns and (dropped := ", ".join(name for name in needed if name not in kept)):
            yield settings.fault(where, "drops variables that lead builds to the gate", f"include {dropped}")


def blanket_rules() -> list[str]:
    """Rules that let any command out of the sandbox, as long as it starts with gate-run."""
    paths = [path for home in _homes() for path in sorted(home.glob("rules/*.rules"))]
    return [f"a prefix_rule in {path}" for path in paths if _BLANKET.search(path.read_text(errors="replace"))]


def trial() -> Iterator[Finding]:
    """In the session's own folder Codex replays the login files first. In any other it starts a login shell."""
    if stale := [plan.edit.path for plan in startup.plans() if plan.changes]:
        yield fault(f"codex: {stale[0]} is missing or out of date", "gatectl setup codex")
        return
    settings = _Settings()
    # The user's alone: a project must not choose what doctor's shell runs.
    variables = {name: str(value) for name, value in settings.layers[0].get(codex.VARIABLES, Mapping).items()}
    file = "your .zshenv" if shell.is_zsh() else "the file that BASH_ENV names"
    remedy = f'end {file} with: [ -z "$CODEX_THREAD_ID" ] || . {shlex.quote(str(startup.for_any_shell()))}'
    for options in ["-c"] if settings.get(("allow_login_shell",)) is False else ["-c", "-lc"]:
        yield from shell.faults("codex", options, "", os.environ | variables | {"CODEX_THREAD_ID": "doctor"}, remedy)
