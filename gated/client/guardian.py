"""The guardian: a fork that shares the job's flock, and stops the command and tidies up if gate-run is killed.

It has a session of its own, so that a kill of the caller's group misses it, and it learns of the death from a pipe.
"""

from __future__ import annotations

import os
import time

from gated.client import stopping
from gated.client.command import Command
from gated.client.signals import Signals, detach
from gated.folders import bell, records
from gated.folders.place import Place
from gated.folders.policy import Policy
from gated.folders.wake import wake
from gated.host.tree import Tree
from gated.lean import signal, suppress

_DYING_S = 0.005  # a command that was killed along with gate-run is gone within this


class Guardian:
    def __init__(self, place: Place, policy: Policy, command: Command, signals: Signals) -> None:
        watch, self._lifeline = os.pipe()
        self.pid = signals.fork()
        if self.pid == 0:
            try:
                detach(watch, place.lock_fd)
                _take_over(place, policy, Tree({command.pid: command.stamp} | _await_death(watch)))
            finally:
                os._exit(0)
        os.close(watch)

    def tell(self, tree: Tree) -> None:
        """Passes on the descendants that have been traced, since they may lose their parent."""
        with suppress(BrokenPipeError):
            os.write(self._lifeline, "".join(f"{pid} {since}\n" for pid, since in tree.seen.items()).encode())

    def dismiss(self) -> None:
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        os.close(self._lifeline)


def _await_death(watch: int) -> dict[int, float]:
    told = b""
    while data := os.read(watch, 65536):
        told += data
    return {int(pid): float(since) for pid, since in map(bytes.split, told.split(b"\n")[:-1])}


def _take_over(place: Place, policy: Policy, tree: Tree) -> None:
    gate, held = place.gate, f"{place.gate.held}/{place.job.name}"
    if not os.path.exists(held):
        os.close(place.lock_fd)  # at once: the caller may be back already, for its kept place
    patience_s = time.monotonic() + _DYING_S
    while tree.alive() and time.monotonic() < patience_s:
        time.sleep(0.0001)
    if tree.alive():
        _stop(place, tree)
    job = records.read(held)
    remains = job and records.bury(gate, job, "killed")
    wake(policy, locks=bool(place.job.locks or place.job.pools), front=not job)
    if remains:
        from gated.folders import recovery

        recovery.free_all(gate, remains)
        wake(policy)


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
