"""A search for open files, as `lsof` does: who is still writing where a dead job wrote."""

from gated import host
from gated.host.process import Process
from gated.lean import Callable, Collection

_PIPELINE_S = 1.0


def find(is_protected: Callable[[str], bool], since: float, waiters: Collection[int]) -> str | None:
    """Describes a process that started after the start time `since` and writes a protected file, or may.

    Returns "" if there is none, and None if processes can't be listed.
    """
    if (listed := host.pids()) is None:
        return None
    doubt = ""
    for pid in listed:
        process = host.inspect(pid)
        if process and not process.zombie and process.started + host.TICK_S > since:
            written = host.written_files(pid)
            path = next(filter(is_protected, written or ()), None)
            if (path or written is None) and not any(_goes_with(pid, process, waiter) for waiter in waiters):
                if path:
                    return f"{host.name_of(pid)} (pid {pid}) has {path} open"
                doubt = f"{host.name_of(pid)} (pid {pid}) hides which files it has open"
    return doubt


def _goes_with(pid: int, process: Process, waiter: int) -> bool:
    """Says whether it is the waiter, its fork, or the `tee` in its pipeline: else the waiter would wait for itself."""
    if waiter in (pid, process.parent):
        return True
    other = host.inspect(waiter)
    if other is None or (other.parent, other.group) != (process.parent, process.group):
        return False
    return 0 <= process.started - other.started < _PIPELINE_S
