"""gate-hook SHIMS: Claude Code's hook.

At the start of a session it puts the shims on PATH. Before a shell call that may queue, it raises the call's time
limit. Permission rules must keep their meaning, so it never changes a command or answers with a decision. It always
exits with 0.
"""

import json
import os
import re
import shlex
import sys

from gated import settings, text, tools
from gated.agents import session, shim
from gated.lean import Any, Iterator, suppress
from gated.tools.shells import SHELLS

PROGRAM = "gate-hook"
_CEILING_MS = 600_000  # here Claude Code moves a call to the background, unless a variable says otherwise
_LONGEST_MS = 7_200_000  # the most that it gives a call in all, and well over the gate's usual longest wait
_GATES = ("gate-run", "ios-build-gate")
_LEADERS = ("!", "{", "if", "then", "else", "elif", "do", "while", "until")
_WRAPPERS = "env time timeout nice nohup stdbuf command exec xargs arch caffeinate sudo bundle mise flock direnv"
_SEPARATORS = "();|&`\n"


def main() -> None:
    with suppress(Exception):  # whatever goes wrong here must not stand in the agent's way
        shims = sys.argv[1] if len(sys.argv) > 1 else shim.folder()
        event = json.loads(sys.stdin.buffer.read())
        if event.get("hook_event_name") == "SessionStart":
            _start_session(shims)
        elif event["tool_name"] == "Bash" and (updated := _with_more_time(event["tool_input"], shims)):
            print(json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": updated}}))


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


def _limit_ms(in_background: bool) -> int:
    default_ms, most_ms = (
        text.whole_number(os.environ.get(f"BASH_{which}_TIMEOUT_MS", "")) for which in ("DEFAULT", "MAX")
    )
    ceiling_ms = max(default_ms or 0, most_ms or _CEILING_MS)
    if ceiling_ms < _CEILING_MS and not in_background:  # the user has asked for short calls
        return ceiling_ms
    return max(ceiling_ms, _LONGEST_MS)


def _with_more_time(call: dict[str, Any], shims: str) -> dict[str, Any] | None:
    """The answer replaces the whole input, so every other field is copied."""
    limit_ms = _limit_ms(bool(call.get("run_in_background")))
    if (call.get("timeout") or 0) >= limit_ms:
        return None
    names = {*shim.USUAL, *map(os.path.basename, session.BY_PATH), *(os.listdir(shims) if os.path.isdir(shims) else ())}
    return call | {"timeout": limit_ms} if _may_queue(call["command"], names) else None


def _may_queue(script: str, shimmed: set[str]) -> bool:
    if not any(name in script for name in (*_GATES, *shimmed)):
        return False
    try:
        return any(_queues(words, shimmed) for words in _commands(script))
    except ValueError:  # an open quote, as in a here-document; more time does no harm
        return True


def _queues(words: list[str], shimmed: set[str]) -> bool:
    if any(_may_queue(word.partition("$(")[2], shimmed) for word in words):
        return True
    while words and (words[0] in _LEADERS or "=" in words[0]):
        words = words[1:]
    names = [os.path.basename(word) for word in words]
    # A wrapper's own options are unknown, so any word after it may be the program.
    for index, name in enumerate(names if names[:1] and names[0] in _WRAPPERS.split() else names[:1]):
        is_gated = name in _GATES or os.path.basename(tools.launched(words[index:])[0]) in _GATES
        if is_gated or (name in shimmed and shim.classify(words[index:]).queues):
            return True
        if name in (*SHELLS, "-c") and any(_may_queue(word, shimmed) for word in words[index + 1 :]):
            return True
    return False


def _commands(script: str) -> Iterator[list[str]]:
    """The simple commands of a shell script, without comments and redirections."""
    script = re.sub(r"(^|\s)#.*|\\\n", r"\1", script)
    lexer = shlex.shlex(re.sub(r"(\s\d|&)?[<>]+&?", " > ", script), posix=True, punctuation_chars=_SEPARATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    words: list[str] = []
    for word in lexer:
        if word and not word.strip(_SEPARATORS):
            yield words
            words = []
        elif words[-1:] == [">"]:
            words.pop()
        else:
            words.append(word)
    yield words
