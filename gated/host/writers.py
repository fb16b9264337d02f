"""Who still has files open where a dead job wrote."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress

import psutil

from gated import host
from gated.host.process import Process

_TICK_S = 0.02  # start times are rounded down
_PIPELINE_S = 1.0


def find(is_protected: Callable[[str], bool], since: float, waiters: Collection[int]) -> str:
    """Describes a process that started after the stamp `since` and has a protected file open, or returns ""."""
    for process in psutil.process_iter():
        seen = host.inspect(process.pid)
        if seen is None or seen.started < since - _TICK_S:
            continue
        with suppress(psutil.Error, OSError):
            path = next((file.path for file in process.open_files() if is_protected(file.path)), None)
            if path and not any(_goes_with(process.pid, seen, waiter) for waiter in waiters):
                return f"{process.name()} (pid {process.pid}) has {path} open"
    return ""


def _goes_with(pid: int, process: Process, waiter: int) -> bool:
    """Whether it is the waiter, its fork, or the `tee` in its pipeline: else the waiter would wait for itself."""
    if waiter in (pid, process.parent):
        return True
    other = host.inspect(waiter)
    with suppress(OSError):
        together = other and other.parent == process.parent and 0 <= process.started - other.started < _PIPELINE_S
        return bool(together) and os.getpgid(pid) == os.getpgid(waiter)
    return False
