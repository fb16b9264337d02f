"""The one line of start-up code that an agent's shell runs before each call.

The line reports the call's text and the shell's state to `gated.agents.functions`, and evaluates the functions that it
gets back. If that program is gone or fails, it prints nothing, and the call just runs.
"""

import os
import shlex
import sys

import gated
from gated.agents.syntax import END_OF_START_UP

# The fields are those of `gated.agents.shell_code.Report`. Only bash and zsh have an execution string.
_TEXT = "${BASH_EXECUTION_STRING-}${ZSH_EXECUTION_STRING-}"
REPORT = (
    f'\\printf \'%s\\0\' "${{ZSH_VERSION:+zsh}}${{BASH_VERSION-}}" "$-:${{SHELLOPTS-}}" "{_TEXT}"; '
    "\\alias; \\printf '\\0'; \\trap; \\printf '\\0'; \\typeset -f"
)


def python_command(module: str) -> list[str]:
    """Python starts in isolated mode, since the session's PYTHONHOME and PYTHONPATH are meant for its project."""
    return [sys.executable, "-I", "-c", python_code(module)]


def python_code(module: str) -> str:
    home = os.path.dirname(os.path.dirname(gated.__file__))  # isolated mode hides a user's own site-packages
    return f"import sys; sys.path.append({home!a}); from {module} import main; main()"


def script(shims: str) -> str:
    planner = shlex.join([*python_command("gated.agents.functions"), shims])
    return f'[ -z "{_TEXT}" ] || eval "$({{ {{ {REPORT}; }} | {planner}; }} {END_OF_START_UP}\n'
