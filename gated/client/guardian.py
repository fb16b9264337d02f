"""The guardian: a fork that shares the job's flock and socket. If gate-run is killed, it stops the job and releases.

It has a session of its own, so that a kill of the caller's group misses it, and it learns of the death from a pipe.
"""

from __future__ import annotations

import os
import time

from gated.client import stopping
from gated.client.command import Command
from gated.client.signals import Signals, detach
from gated.client.turn import Turn
from gated.folders import bell, files, records
from gated.folders.place import Place
from gated.folders.wake import wake
from gated.host.tree import Tree
from gated.lean import signal, suppress

_DYING_S = 0.005  # a command that was killed along with gate-run is gone within this


class Guardian:
    def __init__(self, turn: Turn, command: Command, signals: Signals) -> None:
        watch, self._lifeline = os.pipe()
        self.pid = signals.fork()
        if self.pid == 0:
            try:
                detach(watch, turn.place.lock_fd, *turn.link.fds)
                _take_over(turn, Tree({command.pid: command.stamp} | _await_death(watch)))
            finally:
                os._exit(0)
        os.close(watch)

    def tell(self, tree: Tree) -> None:
        """Passes on the descendants that have been traced, since they may lose their parent."""
        with suppress(BrokenPipeError):
            os.write(self._lifeline, "".join(f"{pid} {since}\n" for pid, since in tree.seen.items()).encode())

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


def _take_over(turn: Turn, tree: Tree) -> None:
    place, gate = turn.place, turn.gate
    job = records.read(f"{gate.held}/{turn.job.name}")
    if job is None:
        os.close(place.lock_fd)  # at once: the caller may be back already, for its kept place
    patience_s = time.monotonic() + _DYING_S
    while tree.alive() and time.monotonic() < patience_s:
        time.sleep(0.0001)
    if tree.alive():
        _stop(place, tree)
        job = records.read(f"{gate.held}/{turn.job.name}")
    turn.link.receive()  # which notices if the daemon of the fork's time is gone
    if job and not (job.keys or job.paths or os.path.exists(f"{place.folder}/waiting")):
        turn.finish()
        records.log_end(gate, job, "killed")
        files.remove_folder(place.folder)
        return
    remains = job and records.bury(gate, job, "killed")
    turn.link.close()
    wake(turn.policy)
    if remains:
        from gated.folders import recovery

        recovery.free_all(gate, remains)
        wake(turn.policy)


def _stop(place: Place, tree: Tree) -> None:
    doorbell = None
    with suppress(OSError):
        place.show_pid(os.getpid())
        doorbell = bell.Bell(f"{place.folder}/bell")
    stop = stopping.Stopping(tree, place)
    while not stop.is_over():
        time.sleep(stopping.POLL_S)
        if doorbell and any(verb == bell.FORCE for verb, _ in doorbell.answer()):
            stop.force()
