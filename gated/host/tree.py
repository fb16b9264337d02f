"""A command and its descendants."""

from __future__ import annotations

import os

from gated import host
from gated.lean import TYPE_CHECKING, signal, suppress

if TYPE_CHECKING:
    import psutil

_FREEZE_ROUNDS = 10


def family(pid: int) -> list[psutil.Process]:
    """The process and its descendants, or nobody where a sandbox hides them."""
    import psutil

    if host.inspect(pid):
        with suppress(psutil.Error, OSError):
            root = psutil.Process(pid)
            return [root, *root.children(recursive=True)]
    return []


def marked(variable: str, value: str) -> dict[int, float]:
    """The processes that have inherited a variable, as far as the system shows that, each with a stamp."""
    import psutil

    found = {}
    with suppress(psutil.Error, OSError):
        for process in psutil.process_iter(["environ"]) if host.inspect(os.getpid()) else ():
            if (process.info["environ"] or {}).get(variable) == value:
                found[process.pid] = host.stamp()
    return found


def usage(processes: list[psutil.Process]) -> tuple[float, int]:
    """Their CPU seconds and resident bytes."""
    import psutil

    cpu_s, resident = 0.0, 0
    for process in processes:
        with suppress(psutil.Error, OSError), process.oneshot():
            cpu_s += sum(process.cpu_times()[:4])  # its own and its ended children's
            resident += process.memory_info().rss
    return cpu_s, resident


class Tree:
    """Remembers whom it has traced, since a process that loses its parent cannot be traced again."""

    def __init__(self, seen: dict[int, float]) -> None:
        self.seen = seen  # pid -> when it was seen, which tells it from a later owner of the pid

    def alive(self) -> list[int]:
        self.seen = {pid: since for pid, since in self.seen.items() if host.lives(pid, since)}
        return list(self.seen)

    def trace(self) -> set[int]:
        """Adds the present descendants, and returns the new ones."""
        found: set[int] = set()
        for pid in self.alive():
            if pid not in found:
                found.update(process.pid for process in family(pid))
        new = found - self.seen.keys()
        self.seen |= dict.fromkeys(new, host.stamp())
        return new

    def freeze(self) -> None:
        """Stops everyone, so that nobody forks between the trace and a signal."""
        import psutil  # noqa: F401 (slow, so not while they stand still)

        for _ in range(_FREEZE_ROUNDS):
            self.send(signal.SIGSTOP)
            if not self.trace():
                break

    def send(self, number: int) -> None:
        for pid in self.alive():
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)
