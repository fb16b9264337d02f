"""How the gate stops a command: SIGTERM to its whole tree, time to clean up, then SIGKILL."""

from __future__ import annotations

import time

from gated.folders.holders import Holders
from gated.folders.place import Place
from gated.host.tree import Tree
from gated.lean import signal, suppress
from gated.rules.model import Running

GRACE_S = 15.0
POLL_S = 0.02


class Stopping:
    def __init__(self, tree: Tree, place: Place) -> None:
        self._tree, self._place = tree, place
        self._kill_at_s = time.monotonic() + GRACE_S
        self._forced = False
        tree.freeze()
        tree.send(signal.SIGTERM)
        tree.send(signal.SIGCONT)

    def force(self) -> None:
        self._forced = True

    def is_over(self) -> bool:
        if self._tree.alive() and (self._forced or (time.monotonic() >= self._kill_at_s and not self._is_writing())):
            self._tree.freeze()
            self._tree.send(signal.SIGKILL)
        return not self._tree.alive()

    def _is_writing(self) -> bool:
        """Whether it, or a call nested in it, named a lock. A kill halfway would do the damage that locks prevent."""
        job = self._place.job
        with suppress(OSError):  # no descriptors are left
            nested = (
                [] if job.need.named else [e for e in Holders(self._place.gate).all if job.name in e.share.ancestors]
            )
            if any(isinstance(each, Running) and each.job.need.named for each in nested):
                self._kill_at_s = time.monotonic() + 1
                return True
        return bool(job.need.named)
