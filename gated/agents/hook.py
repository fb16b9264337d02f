"""gate-hook SHIMS: the hook for Claude Code and OpenCode.

At the start of a Claude Code session it writes the shell's start-up line. After a call, it tells the model of any
command that did not run or was stopped. Around a call of an MCP tool that builds, it holds a place. For OpenCode,
which kills a call at its time limit, it raises the limit of a call that may queue.

It never changes a call's input in Claude Code, where that would undo other hooks. It always exits with 0.
"""

import json
import os
import sys

from gated import settings, text
from gated.agents import calls, session, shim
from gated.folders import files, unheard
from gated.folders.gate import Gate
from gated.lean import Any, suppress

PROGRAM = "gate-hook"
_LONG_LIMIT_MS = 7_200_000  # well over the gate's usual longest wait
_FROM_OPENCODE = ""  # its plugin names no event
_MOST_ENDINGS = 5  # Claude Code cuts a long text short
_MEANING = "A pipe may have hidden this. Do not take such a command's empty output, or a status of 0, for success."

Event = dict[str, Any]


def main() -> None:
    with suppress(Exception):  # whatever goes wrong here must not stand in the agent's way
        shims = sys.argv[1] if len(sys.argv) > 1 else shim.folder()
        event = json.loads(sys.stdin.buffer.read())
        name = event.get("hook_event_name", _FROM_OPENCODE)
        if answer := _answer(name, event, shims):
            print(json.dumps({"hookSpecificOutput": {"hookEventName": name, **answer}}))


def _answer(name: str, event: Event, shims: str) -> Event | None:
    with suppress(OSError):  # it has been removed
        os.chdir(event.get("cwd") or ".")
    if name == "SessionStart":
        _start_session(shims)
    elif name == _FROM_OPENCODE:
        return _with_a_long_limit(event["tool_input"], shims)
    elif name == "PreToolUse":
        return None if event["tool_name"] == "Bash" else _before_an_mcp_call(event)
    else:
        if files.names(Gate(settings.gate_dir()).held):
            from gated.agents import mcp

            mcp.give_back(event)
        return _after_a_call(event, shims) if name.startswith("PostToolUse") else None
    return None


def _before_an_mcp_call(event: Event) -> Event | None:
    from gated.agents import mcp

    if not (refusal := mcp.acquire(event)):
        return None
    return {"permissionDecision": "deny", "permissionDecisionReason": f"gate-run: error: {text.plain(refusal)}"}


def _start_session(shims: str) -> None:
    try:
        if path := os.environ.get("CLAUDE_ENV_FILE"):
            _append_once(path, os.fsencode(session.script(shims)))
    finally:  # hooks run outside the sandbox, which can open only folders that exist
        for folder in (settings.gate_dir(), settings.lock_dir()):
            os.makedirs(folder, 0o700, exist_ok=True)


def _append_once(path: str, script: bytes) -> None:
    """A session starts again, with the same file, whenever it is compacted or resumed."""
    with open(path, "a+b") as file:
        file.seek(0)
        if script not in file.read():
            file.write(b"\n" + script)


def _with_a_long_limit(call: Event, shims: str) -> Event | None:
    if (call.get("timeout") or 0) >= _LONG_LIMIT_MS or not calls.may_queue(call["command"], shims):
        return None
    return {"updatedInput": {"timeout": _LONG_LIMIT_MS}}


def _after_a_call(event: Event, shims: str) -> Event | None:
    gate, call = Gate(settings.gate_dir()), event.get("tool_input", {})
    if not files.names(gate.unheard):
        return None
    command = "" if call.get("run_in_background") else call.get("command", "")
    has_built = calls.may_queue(command, shims)
    found = unheard.collect(gate, event["session_id"], event.get("agent_id", ""), after_a_build=has_built)
    if not (endings := list(dict.fromkeys(found))):
        return None
    lines = [f"gate-run: error: {text.plain(each)}" for each in endings[:_MOST_ENDINGS]]
    if len(endings) > _MOST_ENDINGS:
        lines.append(f"There are {len(endings) - _MOST_ENDINGS} more like these.")
    return {"additionalContext": "\n".join([*lines, _MEANING])}
