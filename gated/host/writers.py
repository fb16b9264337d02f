"""Who still has files open where a dead job wrote."""

from collections.abc import Callable, Collection
from contextlib import suppress

import psutil

from gated import host

_TICK_S = 0.02  # start times are rounded down


def find(is_protected: Callable[[str], bool], since: float, spared: Collection[int]) -> str:
    """Describes a process that started after the stamp `since` and has a protected file open, or returns "".

    The `spared` pids and their children don't count.
    """
    for process in psutil.process_iter():
        seen = host.inspect(process.pid)
        if seen is None or seen.started < since - _TICK_S or process.pid in spared or seen.parent in spared:
            continue
        with suppress(psutil.Error, OSError):
            for file in process.open_files():
                if is_protected(file.path):
                    return f"{process.name()} (pid {process.pid}) has {file.path} open"
    return ""
