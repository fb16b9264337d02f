"""The daemon's slow work: recovering locks, measuring jobs, filing the history and sweeping."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from gated import text
from gated.folders import keys, meter, recovery
from gated.folders.gate import Gate
from gated.history import intake
from gated.rules.model import Holder, Remains, Running

log = logging.getLogger("gated")

_FILE_S = 2.5
_SWEEP_S = 3600.0


class Chores:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._fault = ""  # the last that was logged
        self._filed_s = 0.0
        self._swept_s = -_SWEEP_S

    def due(self, holders: Sequence[Holder], lock_dirs: set[str]) -> Iterator[Callable[[], object]]:
        """Each returns something true if the table must look again."""
        gate, now_s = self._gate, time.monotonic()
        running = {each.name: each for each in holders if isinstance(each, Running)}
        dead = [each for each in holders if isinstance(each, Remains)]
        if dead or any(_owner(path) not in ("", *running) for folder in lock_dirs for path in keys.listing(folder)):
            yield partial(self._recover, dead, lock_dirs)
        for holder in running.values():
            if now_s >= meter.due_s(holder, holder.usage) and not holder.damaged:
                yield partial(self._measure, holder)
        # The first time tells other callers which history is the gate's.
        if not self._filed_s or (now_s - self._filed_s > _FILE_S and intake.is_due(gate, take_over=True)):
            self._filed_s = now_s
            yield partial(intake.absorb, gate, log.warning)
        if now_s - self._swept_s > _SWEEP_S:
            self._swept_s = now_s
            yield gate.sweep

    def _measure(self, holder: Running) -> None:
        """A job that can't be measured keeps neither the others nor the history from their turn."""
        try:
            meter.measure(self._gate, holder)
        except Exception as error:
            if repr(error) != self._fault:
                self._fault = repr(error)
                log.warning("cannot measure job %s: %s", text.plain(holder.job.id), text.plain(self._fault))

    def _recover(self, dead: list[Remains], lock_dirs: set[str]) -> bool:
        freed = recovery.recover(self._gate, dead, lock_dirs)
        for what in freed:
            log.info("recovered %s", text.plain(what))
        return bool(freed)


def _owner(path: str) -> str:
    with keys.Lock(path) as lock:
        return lock.job_name
