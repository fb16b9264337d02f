"""Writes the script that every shim is a link to.

It is a Python script, because macOS removes the DYLD_* variables from any shell in /bin. Apple's own tools lose those
in any case, and they need something else: `arch -x86_64 TOOL` demands that architecture of a script's interpreter,
which /usr/bin/env has and a Python seldom has. So their shims lead to a copy that starts through `env`.
"""

import os
import shlex
import sys
from pathlib import Path

from gated import launch
from gated.agents import session, shim

_APPLES_OWN = ("xcodebuild", "xcrun")
_MOST_FIRST_LINE_BYTES = 200  # Linux reads 256

_RETIRED = """\
#!/bin/sh
# Left by `gatectl shims remove`, since a CMake folder may have noted the shim's path. It runs the real tool.
gate_rest=$PATH:
while [ "$gate_rest" ]; do
    gate_tool=${gate_rest%%:*}/${0##*/} gate_rest=${gate_rest#*:}
    [ ! -f "$gate_tool" ] || [ ! -x "$gate_tool" ] || [ "$gate_tool" -ef "$0" ] || exec "$gate_tool" "$@"
done
echo "${0##*/}: command not found" >&2
exit 127
"""


def usual_path() -> Path:
    return Path(shim.folder()).with_name(launch.SHIM)


def path_for_apple() -> Path:
    return usual_path().with_name("for-apple") / launch.SHIM


def path_for(tool: str) -> Path:
    is_in_the_system = sys.platform == "darwin" and shim.candidates(tool)[:1] == [f"/usr/bin/{tool}"]
    return path_for_apple() if tool in _APPLES_OWN or is_in_the_system else usual_path()


def link_target(launcher: Path, installation: Path) -> str:
    """Returns a path to the launcher that passes through the installation's folder.

    Once gated is uninstalled, such a link leads nowhere. Every search of PATH then skips it, and finds the real tool.
    """
    installation = installation.resolve()
    return f"{installation}/{os.path.relpath(launcher.resolve(), installation)}"


def text(python: str, *, through_env: bool) -> str:
    """Python starts in isolated mode, since PYTHONHOME and PYTHONPATH are meant for the tool."""
    if shlex.quote(python) == python and len(os.fsencode(python)) < _MOST_FIRST_LINE_BYTES:
        opening = f"#!/usr/bin/env -S {python} -I" if through_env else f"#!{python} -I"
    else:  # no first line can name it. To Python, the shell's line is the start of a string
        opening = f"#!/bin/sh\nr''':' 2>/dev/null; exec {shlex.quote(python)} -I \"$0\" \"$@\" #'''"
    return f"{opening}\n# Written by `gatectl shims install`.\n{session.python_code('gated.agents.shim')}\n"


def write(path: Path, python: str, *, through_env: bool = False) -> None:
    _write(path, text(python, through_env=through_env))


def write_retired(path: Path) -> None:
    _write(path, _RETIRED)


def _write(path: Path, script: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_bytes(os.fsencode(script))
    draft.chmod(0o755)
    draft.replace(path)
