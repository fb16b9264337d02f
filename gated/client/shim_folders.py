"""The folders of shims, and which of them a command gets on its PATH.

A script gets all the shims, so that its builds queue. A job gets none, since what it starts is part of it. A job that
may run xcodebuild gets that one shim, because a second xcodebuild fails where other tools wait for their own locks.
"""

import os
import sys

from gated import launch, tools
from gated.lean import suppress
from gated.tools import wrappers

_ALL, _FOR_JOBS = "shims", "job-shims"
_LOCKING_TOOLS = ("xcodebuild", "xcrun")
_GUARD = ".running-"  # starts the name of an entry on PATH that is no folder, and only tells which task is running


def launcher(shims: str) -> str:
    """`LAUNCHER --as PROGRAM ARG...` treats any call as a shim would."""
    return os.path.join(os.path.dirname(shims), launch.SHIM)


def removal_note(name: str, shims: str) -> str:
    """Returns an empty file that `gatectl shims remove` leaves, so that the tool gets no function either."""
    return os.path.join(os.path.dirname(shims), "removed", name)


def is_gated(program: str, shims: str) -> bool:
    """Says whether it is a known tool, or a tool that the user has given a shim."""
    name = wrappers.name_of(program)
    if name in tools.TOOLS or name in tools.STARTERS or name in wrappers.LAUNCHERS:
        return not os.path.exists(removal_note(name, shims))
    return program.removeprefix("./") in tools.TOOLS or launch.is_shim(f"{shims}/{name}")


def _is_ours(entry: str) -> bool:
    if os.path.basename(entry).startswith(_GUARD):
        return True
    has_a_launcher = bool(entry) and os.path.exists(f"{entry}/../{launch.SHIM}")
    return has_a_launcher and os.path.basename(os.path.realpath(entry)) in (_ALL, _FOR_JOBS)


def _entries() -> list[str]:
    return os.environ.get("PATH", os.defpath).split(":")


def on_path() -> str:
    """Returns the folder of all shims, if one of the gate's folders is on PATH."""
    ours = [entry for entry in _entries() if _is_ours(entry) and os.path.isdir(entry)]
    return os.path.join(os.path.dirname(os.path.realpath(ours[0])), _ALL) if ours else ""


def plain_path(*front: str) -> str:
    """Returns PATH without the gate's folders, and with `front` before it."""
    return ":".join([*front, *(entry for entry in _entries() if not _is_ours(entry))])


def guard(shims: str, task: str) -> str:
    return os.path.join(shims, _GUARD + task)


def for_jobs(shims: str) -> list[str]:
    """Returns the folder with xcodebuild's shim alone, or nothing if there is no such shim.

    It is made when first needed.
    """
    folder = os.path.join(os.path.dirname(shims), _FOR_JOBS)
    names = [name for name in _LOCKING_TOOLS if launch.is_shim(f"{shims}/{name}")]
    for name in names:
        with suppress(OSError):  # it is there already
            os.makedirs(folder, exist_ok=True)
            os.symlink(f"../{_ALL}/{name}", f"{folder}/{name}")
    return [folder] if names else []


def path_for_a_job(command: list[str], call: tools.Call, shims: str) -> str:
    """Returns PATH for a job that has a slot.

    The program of a `cargo run` will give the slot back, so it counts as a script.
    """
    if call.runs_a_program and call.name == "swift" and sys.platform != "darwin":
        return plain_path(*for_jobs(shims))  # here Swift Build looks for its toolchain around the first `swift`
    if call.runs_a_program and not tools.works_elsewhere(command):  # with another PATH, Bazel would build all anew
        return plain_path(shims)
    return plain_path(*for_jobs(shims)) if call.may_run_xcodebuild else plain_path()
