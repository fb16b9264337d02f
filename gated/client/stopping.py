"""The graceful shutdown of a job: SIGTERM to all its processes, time to clean up, and then SIGKILL."""

import os
import time

from gated.client.progress import say
from gated.folders import records
from gated.folders.holders import Holders
from gated.folders.own_entries import OwnEntries
from gated.host.tree import Tree
from gated.lean import signal, suppress
from gated.rules.holder import Running

GRACE_S = 15.0
_REVIEW_S = 1.0


class Stopping:
    POLL_S = 0.02  # between two calls of `is_over`

    def __init__(self, tree: Tree, entries: OwnEntries, *, forced: bool = False) -> None:
        self._tree, self._entries, self._forced = tree, entries, forced
        tree.is_ending = True
        self._since_s = self._review_at_s = time.monotonic()
        self._kill_at_s = self._since_s + GRACE_S
        with suppress(OSError):  # the gate folder was removed, or the disk is full
            entries.show_pid(os.getpid())
        self._review()
        tree.send(signal.SIGKILL if forced else signal.SIGTERM)
        if tree.blind:
            say("this sandbox hides processes, so the stop may miss some of the command's")

    def force(self) -> None:
        self._forced = True

    def is_over(self) -> bool:
        if not (self._tree.trace() or self._tree.trace()):  # twice, since one may fork and end during a trace
            return True
        if time.monotonic() >= self._review_at_s:
            self._review()
        if self._forced or (time.monotonic() >= self._kill_at_s and not self._spared):
            self._tree.send(signal.SIGKILL)
        return False

    def _review(self) -> None:
        """Works out what will end the job, and lets others see that."""
        now_s = time.monotonic()
        self._review_at_s = self._kill_at_s if now_s < self._kill_at_s < now_s + _REVIEW_S else now_s + _REVIEW_S
        self._spared = self._is_writing()
        with suppress(OSError):  # the disk is full
            self._entries.note(records.STOPPING, f"{self._since_s:.2f} {0 if self._spared else self._kill_at_s:.2f}")

    def _is_writing(self) -> bool:
        """Says whether it, or a call nested in it, named a lock.

        A kill halfway would do the damage that locks prevent.
        """
        job = self._entries.job
        if job.need.named:
            return True
        with suppress(OSError):  # no descriptors are left
            nested = (each for each in Holders(self._entries.gate).all if job.name in each.share.ancestors)
            return any(isinstance(each, Running) and each.job.need.named for each in nested)
        return False
