"""Claude Code's settings. No permission rule is ever added: one for gate-run would approve every command."""

import json
import re
import shlex
import sys
from pathlib import Path
from typing import Any

from gatectl.installing import programs
from gatectl.installing.agents import jsontext, migrate
from gatectl.installing.agents.plan import Plan, gate_folders
from gated.agents import hook, shim
from gated.agents.mcp import LONGEST_WAIT_S
from gated.folders import sandboxes
from gated.folders.gate import Gate
from gated.tools import mcp

_BRIEF: dict[str, Any] = {"timeout": 10}
_AT_THE_GATE = {"timeout": LONGEST_WAIT_S + 60, "statusMessage": "Waiting for a turn to build"}
_HOOKS: dict[tuple[str, str], dict[str, Any]] = {  # by event and matcher
    ("SessionStart", ""): _BRIEF,
    ("PostToolUse", "Bash|Read|TaskOutput"): _BRIEF,  # with those two, a model reads a background call's output
    ("PostToolUseFailure", "Bash"): _BRIEF,
    ("PreToolUse", mcp.MATCHER): _AT_THE_GATE,
    **{(event, mcp.MATCHER): _BRIEF for event in ("PostToolUse", "PostToolUseFailure", "PermissionDenied")},
    # A call that is refused or interrupted has no event of its own.
    **{(event, ""): _BRIEF for event in ("PostToolBatch", "Stop", "SubagentStop", "UserPromptSubmit", "SessionEnd")},
}
_EVENTS = tuple(dict.fromkeys(event for event, _ in _HOOKS))
_WRITABLE = ("sandbox", "filesystem", "allowWrite")
_SOCKETS = ("sandbox", "network", "allowUnixSockets")
_OUR_HOOK = re.compile(rf"/{hook.PROGRAM}'? .*/gated/shims'?( \|\| exit 1)?$")


def settings_path() -> Path:
    return Path(sandboxes.settings_path("claude"))


def instruction_files() -> list[Path]:
    return [settings_path().with_name("CLAUDE.md")]


def hook_command() -> str:
    program = str(programs.path_of(hook.PROGRAM))
    # -E: a session's PYTHONHOME and PYTHONPATH are meant for its project.
    command = shlex.join([sys.executable, "-E", program, shim.folder()])
    # The file may be synced to a machine without gated. And on Python's status 2, Claude Code would block the call.
    return f"[ ! -e {shlex.quote(program)} ] || {command} || exit 1"


def read(path: Path) -> Plan:
    settings = Plan(path)
    try:
        settings.root = json.loads(settings.edit.text.strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise settings.refusal(f"it is not valid JSON: {error}") from error
    return settings


def plan(*, wanted: bool) -> Plan:
    settings = read(settings_path())
    folders = gate_folders()
    items = [*((_WRITABLE, folder) for folder in folders), (_SOCKETS, Gate(folders[0]).socket)]
    if any(_our_hooks(settings, event) for event in _EVENTS):
        migrate.adopt(settings, [_WRITABLE, _SOCKETS, *(("hooks", event) for event in _EVENTS)], [*items])
    for event in _EVENTS:
        _remove_hooks(settings, event, but=[matcher for each, matcher in _HOOKS if wanted and each == event])
    if wanted:
        for event, matcher in _HOOKS:
            _add_hook(settings, event, matcher)
    settings.set_items([*items] if wanted else [])
    if settings.changes:
        settings.added.blank |= not settings.edit.text
        is_blank = settings.added.blank and not settings.root
        settings.edit.text = "" if is_blank else jsontext.rewrite(settings.edit.text, settings.root)
    settings.stays = wanted
    return settings


def hooks(settings: Plan, event: str) -> list[tuple[Any, Any]]:
    """Returns each hook with the group that holds it."""
    return [
        (group, entry)
        for group in settings.get(("hooks", event), list) or []
        if isinstance(group, dict) and isinstance(group.get("hooks"), list)
        for entry in group["hooks"]
        if isinstance(entry, dict)
    ]


def _our_hooks(settings: Plan, event: str) -> list[tuple[Any, Any]]:
    return [(group, entry) for group, entry in hooks(settings, event) if _OUR_HOOK.search(str(entry.get("command")))]


def _add_hook(settings: Plan, event: str, matcher: str) -> None:
    command = hook_command()
    change = f"+ hooks.{event}: {command}"
    groups = _our_hooks(settings, event)
    entries = [entry for group, entry in groups if group.get("matcher", "") == matcher]
    if {entry["command"] for entry in entries} != {command} and change not in settings.changes:
        settings.changes.append(change)
    for entry in entries:
        entry["command"] = command  # it may be another installation's
    if not entries:
        entry = {"type": "command", "command": command, **_HOOKS[event, matcher]}
        settings.append(("hooks", event), ({"matcher": matcher} if matcher else {}) | {"hooks": [entry]})


def _remove_hooks(settings: Plan, event: str, but: list[str]) -> None:
    """`but` are the matchers that are wanted for this event."""
    for group, entry in _our_hooks(settings, event):
        if group.get("matcher", "") in but:
            continue
        settings.changes.append(f"- hooks.{event}: {entry['command']}")
        if group["hooks"] == [entry]:
            settings.get(("hooks", event)).remove(group)
            settings.prune(("hooks", event))
        else:
            group["hooks"].remove(entry)
