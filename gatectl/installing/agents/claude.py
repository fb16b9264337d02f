"""Claude Code's settings. No permission rule is ever added: one for gate-run would approve every command."""

import json
import os
import re
import shlex
import sys
from pathlib import Path
from typing import Any

from gatectl.installing import programs
from gatectl.installing.agents.plan import Plan, gate_folders, instructions
from gated.agents import hook, shim
from gated.folders.gate import Gate

_BLANKET = re.compile(r"(Bash\()?(\S*/)?(gate-run|ios-build-gate)( --quiet| --[\w-]+[ =]\S+)*( --)?[ :]?\*\)?")


def home() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def _read(*, wanted: bool) -> Plan:
    settings = Plan(home() / "settings.json", wanted=wanted)
    try:
        settings.root = json.loads(settings.edit.text.strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise settings.refusal(f"it is not valid JSON: {error}") from error
    return settings


def plan(*, wanted: bool) -> list[Plan]:
    settings = _read(wanted=wanted)
    _hook(settings, "SessionStart", {})
    _hook(settings, "PreToolUse", {"matcher": "Bash"})
    for folder in gate_folders():
        settings.list_item("sandbox.filesystem.allowWrite", folder)
    settings.list_item("sandbox.network.allowUnixSockets", Gate(gate_folders()[0]).socket)
    if settings.changes:
        indent = re.search(r"\n([ \t]+)", settings.edit.text)
        try:
            content = json.dumps(settings.root, indent=indent[1] if indent else 2, ensure_ascii=False, allow_nan=False)
            settings.edit.text = content.encode().decode() + "\n"
        except ValueError as error:
            raise settings.refusal("it holds a number or an escape that cannot be written back") from error
    return [settings, instructions(home() / "CLAUDE.md", wanted=wanted)]


def _is_ours(entry: Any) -> bool:
    return isinstance(entry, dict) and bool(
        re.search(rf"/{hook.PROGRAM}'? .*/gated/shims'?$", str(entry.get("command")))
    )


def _hook(settings: Plan, event: str, matcher: dict[str, str]) -> None:
    where = f"hooks.{event}"
    # -E: a session's PYTHONHOME and PYTHONPATH are meant for its project.
    command = shlex.join([sys.executable, "-E", str(programs.path_of(hook.PROGRAM)), shim.folder()])
    groups = [group for group in settings.get(where, list) or [] if isinstance(group, dict)]
    found = [(group, entry) for group in groups if isinstance(group.get("hooks"), list) for entry in group["hooks"]]
    ours = [(group, entry) for group, entry in found if _is_ours(entry)]
    if settings.wanted and not ours:
        settings.list_item(
            where, matcher | {"hooks": [{"type": "command", "command": command, "timeout": 10}]}, command
        )
    for group, entry in ours:
        if settings.wanted and entry["command"] != command:  # another installation's
            entry["command"] = command
            settings.changes.append(f"+ {where}: {command}")
        elif not settings.wanted and group["hooks"] == [entry]:
            settings.list_item(where, group, entry["command"])
        elif not settings.wanted:
            group["hooks"].remove(entry)
            settings.changes.append(f"- {where}: {entry['command']}")


def obstacles() -> list[tuple[str, str]]:
    """Settings of the user's own that defeat the set-up, each with its remedy."""
    if _read(wanted=True).get("disableAllHooks", object):
        return [("disableAllHooks keeps the shims off PATH", "remove it, or start claude with the shims on PATH")]
    return []


def blanket_rules() -> list[str]:
    """Rules that let any command through, as long as it starts with gate-run."""
    settings = _read(wanted=True)
    return [
        f"{rule} in {where} of {settings.edit.path}"
        for where in ("permissions.allow", "sandbox.excludedCommands")
        for rule in settings.get(where, list) or []
        if _BLANKET.fullmatch(str(rule))
    ]
