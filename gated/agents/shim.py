"""gate-shim. Linked under a build tool's name, it queues that tool's builds and lets all else straight through."""

from __future__ import annotations

import os
import sys

from gated import GateError, launch, settings, text, tools
from gated.lean import TYPE_CHECKING, suppress

if TYPE_CHECKING:
    from typing import NoReturn

PROGRAM = "gate-shim"
USUAL = ("xcodebuild", "xcrun", "swift", "fastlane", "tuist", "flutter", "gradle", "cargo")


def folder() -> str:
    return os.path.join(settings.xdg_folder("XDG_DATA_HOME", "~/.local/share"), "gated", "shims")


def is_shim(path: str) -> bool:
    return os.path.islink(path) and os.path.basename(os.path.realpath(path)) == PROGRAM


def real_tool(name: str) -> str:
    """What follows the shims on PATH comes first: a wrapper ahead of them may be what has called this one."""
    folders = launch.search_path()
    shims = [index for index, each in enumerate(folders) if is_shim(f"{each}/{name}")]
    start = shims[0] if shims else 0
    order = [*range(start, len(folders)), *range(start)]
    return launch.find(name, [folders[index] for index in order if index not in shims])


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
    if policy.fault and not policy.daemon:
        raise policy.fault
    return policy.table("shims").get(name, ())


def classify(command: list[str]) -> tools.Call:
    call = tools.read(command)
    if call.heavy or call.question:
        return call
    return tools.by_own_rule(command, own_rule(os.path.basename(command[0]))) or call


def main() -> NoReturn:
    name = os.path.basename(sys.argv[0])
    try:
        if name == PROGRAM:
            raise GateError(f"{PROGRAM} runs only under a tool's name; see `gatectl shims --help`")
        command = [real_tool(name), *sys.argv[1:]]
        call = classify(command)
        if not call.heavy:
            launch.undo_locale()
            launch.become(command[0], command)
    except (GateError, OSError) as error:
        print(f"gate-run: {text.plain(str(error))}", file=sys.stderr)
        sys.exit(getattr(error, "status", 125))
    from gated.client import main as gate_run

    gate_run.main(["--label", call.label, "--", *command])
