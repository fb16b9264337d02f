"""A copy of a shim's guard against loops, for when a wrapper clears the environment and calls the shim again.

It is kept by pid. The next round is the same process after an exec, or one of its descendants.
"""

import os

from gated import GateError, host, settings, text
from gated.folders import files
from gated.folders.gate import Gate
from gated.lean import suppress

_PLACES = 256  # a pid takes over the place of an earlier one, so nothing needs to be cleared away


def leave(guard: str) -> None:
    with suppress(OSError, GateError):  # a question needs no gate
        (gate := Gate(settings.gate_dir())).prepare()
        os.makedirs(gate.trails, 0o700, exist_ok=True)
        line = f"{os.getpid()} {host.space()} {host.stamp():.2f} {guard}"
        files.replace(f"{gate.trails}/{os.getpid() % _PLACES}", line.encode(errors="replace"))


def find() -> str:
    """The guard that was left by this process, or by the nearest above it."""
    with suppress(OSError, GateError):  # the same
        (gate := Gate(settings.gate_dir())).check()
        for pid in (os.getpid(), *host.lineage()):
            words = (files.read(f"{gate.trails}/{pid % _PLACES}") or b"").decode(errors="replace").split(" ", 3)
            if (
                words[:2] == [str(pid), host.space()]
                and len(words) == 4
                and host.lives(pid, text.number(words[2]) or 0)
            ):
                return words[3]
    return ""
