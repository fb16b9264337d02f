"""The guardian: a fork that shares the job's flock and socket, and takes over if gate-run is killed.

It has a session of its own, so that a kill of the caller's group misses it, and it learns of the death from a pipe.
"""

from __future__ import annotations

import os
import select

from gated.client.command import Command
from gated.client.line import INSTANT_S, Line
from gated.client.signals import Signals, detach
from gated.lean import signal, suppress


class Guardian:
    def __init__(self, line: Line, command: Command, signals: Signals) -> None:
        watch, self._lifeline = os.pipe()
        self.pid = signals.fork()
        if self.pid == 0:
            try:
                detach(watch, line.place.lock_fd, *line.link.fds)
                select.select([watch], [], [], INSTANT_S)
                line.load_the_rest()
                from gated.client.takeover import take_over

                take_over(line, {command.pid: command.stamp} | _await_death(watch))
            finally:
                os._exit(0)
        os.close(watch)

    def tell(self, processes: dict[int, float]) -> None:
        """Passes on the descendants that have been traced, since they may lose their parent."""
        with suppress(BrokenPipeError):  # it has been killed
            os.write(self._lifeline, "".join(f"{pid} {since}\n" for pid, since in processes.items()).encode())

    def dismiss(self) -> None:
        os.kill(self.pid, signal.SIGKILL)

    def reap(self) -> None:
        """Apart from `dismiss`, so that other work can be done while it dies."""
        os.waitpid(self.pid, 0)
        os.close(self._lifeline)


def _await_death(watch: int) -> dict[int, float]:
    told = b""
    while data := os.read(watch, 65536):
        told += data
    return {int(pid): float(since) for pid, since in map(bytes.split, told.split(b"\n")[:-1])}
