"""All that differs between macOS and Linux, and what is known about processes."""

from __future__ import annotations

import os
import sys
import time

from gated.lean import suppress

if sys.platform == "darwin":
    from gated.host import darwin as _system
else:
    from gated.host import linux as _system

DEFAULT_LOCK_DIR = _system.DEFAULT_LOCK_DIR
MAXRSS_BYTES = _system.MAXRSS_BYTES
confined = _system.confined
default_gate_dir = _system.default_gate_dir
inspect = _system.inspect
memory_critical = _system.memory_critical
peer_uid = _system.peer_uid
real_path = _system.real_path
space = _system.space
stamp = _system.stamp
startup_variable = _system.startup_variable

REUSE_SLACK_S = 1.0
_WALL_SLACK_S = 60.0  # a file's time is on a clock that can be set


def stamp_of(wall_time: float) -> float:
    """The latest that a process can have started if it wrote a file at `wall_time`."""
    return stamp() - (time.time() - wall_time) + _WALL_SLACK_S


def lives(pid: int, since: float) -> bool:
    """Whether the process that had `pid` at the stamp `since` is still there. Only proof of death counts."""
    if pid <= 0:
        return False
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass  # a sandbox says this of every process outside it
    process = inspect(pid)
    return process is None or not (process.zombie or process.started > since + REUSE_SLACK_S)


def local_pids(where: str, pids: tuple[int, ...]) -> tuple[int, ...] | None:
    """What pids recorded in the space `where` are called here. None if that cannot be seen from here."""
    return pids if where in (space(), "") else _system.translate(where, pids)


def any_lives(where: str, pids: tuple[int, ...], since: float) -> bool | None:
    """The same for pids that may be another space's."""
    local = local_pids(where, pids)
    return None if local is None else any(lives(pid, since) for pid in local)


def ancestors() -> set[int]:
    found: set[int] = set()
    pid = os.getppid()
    while pid > 1 and pid not in found:
        found.add(pid)
        process = inspect(pid)
        pid = process.parent if process else 0
    return found


def load() -> float | None:
    with suppress(OSError):
        return os.getloadavg()[0]
    return None
