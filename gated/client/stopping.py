"""How the gate stops a command: SIGTERM to its whole tree, time to clean up, then SIGKILL."""

from __future__ import annotations

import time

from gated.host.tree import Tree
from gated.lean import signal

GRACE_S = 15.0
POLL_S = 0.02


class Stopping:
    def __init__(self, tree: Tree, *, patient: bool) -> None:
        """A job that named a lock is `patient`: killing it halfway would leave the very damage that locks prevent."""
        self._tree = tree
        self._kill_at_s = float("inf") if patient else time.monotonic() + GRACE_S
        tree.freeze()
        tree.send(signal.SIGTERM)
        tree.send(signal.SIGCONT)

    def force(self) -> None:
        self._kill_at_s = 0.0

    def is_over(self) -> bool:
        if self._tree.alive() and time.monotonic() >= self._kill_at_s:
            self._tree.freeze()
            self._tree.send(signal.SIGKILL)
        return not self._tree.alive()
