"""gate-shim. Linked under a build tool's name, it queues that tool's builds and lets all else straight through."""

from __future__ import annotations

import os
import sys

from gated import GateError, launch, settings, text, tools
from gated.lean import TYPE_CHECKING, digest, suppress

if TYPE_CHECKING:
    from typing import NoReturn

PROGRAM = "gate-shim"
USUAL = ("xcodebuild", "swift", "fastlane", "tuist", "flutter", "gradle", "cargo")
_TRIED = "GATE_SHIM"


def folder() -> str:
    return os.path.join(settings.xdg_folder("XDG_DATA_HOME", "~/.local/share"), "gated", "shims")


def launcher() -> str:
    """What a shim is a link to. `LAUNCHER --as PATH ARG...` gates a tool that is called by path."""
    return os.path.join(os.path.dirname(folder()), PROGRAM)


def is_shim(path: str) -> bool:
    return os.path.islink(path) and os.path.basename(os.path.realpath(path)) == PROGRAM


def candidates(name: str) -> list[str]:
    """The real tools. Those after the shims on PATH come first: a wrapper ahead of them may have called this one."""
    paths = [f"{each}/{name}" for each in launch.search_path()]
    start = next((index for index, path in enumerate(paths) if is_shim(path)), 0)
    return [
        path for path in dict.fromkeys(paths[start:] + paths[:start]) if launch.is_program(path) and not is_shim(path)
    ]


def _real_tool(name: str, arguments: list[str]) -> str:
    """A wrapper may search PATH too, and call this shim again. A variable then tells how far the search had got."""
    found = candidates(name)
    call = digest("\0".join([name, os.environ.get("PWD", ""), *arguments]), 3)
    last_call, _, count = os.environ.get(_TRIED, "").partition(" ")
    tried = (text.whole_number(count) or 0) if last_call == call else 0
    if tried >= len(found):
        raise GateError(f"{name}: command not found", 127)
    if len(found) > 1:
        os.environ[_TRIED] = f"{call} {tried + 1}"
    elif tools.hashes_environment([name]):
        os.environ.pop(_TRIED, None)  # another call's
    return found[tried]


def own_rule(name: str) -> tuple[str, ...]:
    """The words that the user has said make this tool heavy."""
    if os.fsencode(name) not in settings.read_file():
        return ()
    from gated.folders.gate import Gate
    from gated.folders.policy import Policy

    gate = Gate(settings.gate_dir())
    with suppress(OSError):
        gate.prepare()  # for its cache of the parsed settings
    policy = Policy(gate)
    policy.require_values()
    return policy.table("shims").get(name, ())


def classify(command: list[str]) -> tools.Call:
    call = tools.read(command)
    if call.heavy or call.question:
        return call
    try:
        return tools.by_own_rule(command, own_rule(os.path.basename(command[0]))) or call
    except GateError:
        if call.words:  # known to be light, so a broken settings file is not its concern
            return call
        raise


def _command(name: str, arguments: list[str]) -> list[str]:
    if name != PROGRAM:
        return [_real_tool(name, arguments), *arguments]
    if len(arguments) < 2 or arguments[0] != "--as" or "/" not in arguments[1]:
        raise GateError(f"{PROGRAM} runs under a tool's name, or as `{PROGRAM} --as PATH [ARG...]`")
    return [launch.find(arguments[1]), *arguments[2:]]


def main() -> NoReturn:
    try:
        command = _command(os.path.basename(sys.argv[0]), sys.argv[1:])
        call = classify(command)
        if not call.heavy:
            for variable in tools.VARYING if tools.hashes_environment(command) else ():
                os.environ.pop(variable, None)
            launch.undo_locale()
            launch.become(command[0], command)
    except (GateError, OSError) as error:
        print(f"gate-run: {text.plain(str(error))}", file=sys.stderr)
        sys.exit(getattr(error, "status", 125))
    from gated.client import main as gate_run

    gate_run.main(["--label", call.label, "--", *command], shimmed=True)
