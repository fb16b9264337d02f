"""A tail of Claude Code's transcript, which shows whether a tool's call is over.

No hook runs when a call is interrupted. And when a long call is moved to the background, the hooks run as if it
had ended.
"""

import json
import os
import re

from gated.lean import Any, Iterator, suppress

_MOVED = re.compile(r"still running.*moved to the background as task (\w+)")


def background_task(result: object) -> str:
    """Returns the id of the task that a call with this result has become, or ""."""
    found = _MOVED.search(json.dumps(result)[:500])
    return found[1] if found else ""


class Transcript:
    def __init__(self, event: dict[str, Any]) -> None:
        main = str(event.get("transcript_path", ""))
        subagents = f"{main.removesuffix('.jsonl')}/subagents/agent-{event.get('agent_id')}.jsonl"
        self._read_to = {path: os.path.getsize(path) if os.path.isfile(path) else 0 for path in (main, subagents)}
        self._call_id = str(event.get("tool_use_id"))
        self.task = ""  # once the call is in the background

    def shows_the_end(self) -> bool:
        """This looks only at what has been written since the last time."""
        for line in self._new_lines():
            if self.task:
                is_stopped = '"name":"TaskStop"' in line and self.task in line
                if is_stopped or f"<task-id>{self.task}</task-id>" in line:
                    return True
            elif self._call_id in line and (result := self._result_in(line)):
                self.task = background_task(result)
                if not self.task:
                    return True
        return False

    def _result_in(self, line: str) -> object:
        with suppress(ValueError, KeyError, TypeError, AttributeError):  # it is another kind of line
            blocks = json.loads(line)["message"]["content"]
            return next((each for each in blocks if each.get("tool_use_id") == self._call_id), None)
        return None

    def _new_lines(self) -> Iterator[str]:
        for path, start in self._read_to.items():
            with suppress(OSError), open(path, "rb") as file:  # there is none yet, or the session keeps none
                file.seek(start)
                whole, newline, _ = file.read().rpartition(b"\n")
                self._read_to[path] += len(whole + newline)
                yield from whole.decode(errors="replace").split("\n")
