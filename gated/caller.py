"""Detection of the coding agent, if any, that has started this process."""

import os

from gated.lean import Mapping

_VARIABLES = {
    "CODEX_THREAD_ID": "codex",
    "CODEX_SANDBOX": "codex",
    "CODEX_CI": "codex",
    "CURSOR_AGENT": "cursor",
    "GEMINI_CLI": "gemini",
    "OPENCODE": "opencode",
    "CLAUDECODE": "claude",  # last, since an editor's terminal sets it for other agents too
}
AGENTS = tuple(dict.fromkeys(_VARIABLES.values()))


def agent(environment: Mapping[str, str] = os.environ) -> str:
    return next((name for variable, name in _VARIABLES.items() if environment.get(variable)), "")
