"""The daemon's slow work: recovering locks, measuring jobs, filing the history and sweeping."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from gated import text
from gated.folders import keys, meter, recovery
from gated.folders.gate import Gate
from gated.history import intake
from gated.host.tree import Tree
from gated.lean import replace
from gated.rules.model import Holder, Remains, Running

log = logging.getLogger("gated")

_FILE_S = 0.5  # the sooner a job is filed, the sooner the next of its kind has a forecast
_SWEEP_S = 3600.0


class Chores:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._fault = ""  # the last that was logged
        self._trees: dict[str, Tree | None] = {}  # a second trace is cheaper than a first
        self._filed_s = 0.0
        self._swept_s = -_SWEEP_S

    def due(self, holders: Sequence[Holder], lock_dirs: set[str]) -> Iterator[Callable[[], object]]:
        """Each returns something true if the table must look again."""
        gate, now_s = self._gate, time.monotonic()
        running = {each.name: each for each in holders if isinstance(each, Running)}
        dead = [each for each in holders if isinstance(each, Remains)]
        if dead or any(_owner(path) not in ("", *running) for folder in lock_dirs for path in keys.listing(folder)):
            yield partial(self._recover, dead, lock_dirs)
        self._trees = {name: tree for name, tree in self._trees.items() if name in running}
        if due := [each for each in running.values() if now_s >= meter.due_s(each, each.usage) and not each.damaged]:
            yield partial(self._measure, due)
        is_first = not self._filed_s  # that tells other callers which history is the gate's
        if is_first or (now_s - self._filed_s > _FILE_S and intake.is_due(gate, take_over=True)):
            self._filed_s = now_s
            yield partial(intake.absorb, gate, log.warning, retry=is_first)
        if now_s - self._swept_s > _SWEEP_S:
            self._swept_s = now_s
            yield gate.sweep

    def _measure(self, holders: list[Running]) -> bool:
        """Says whether a light job has turned heavy. One that can't be measured keeps no other from its turn."""
        turned = False
        for holder in holders:
            try:
                tree = self._trees[holder.name] = meter.trace(self._gate, holder, self._trees.get(holder.name))
                usage = meter.measure(self._gate, holder, tree)
                turned |= holder.is_light and not replace(holder, usage=usage).is_light
            except Exception as error:
                if repr(error) != self._fault:
                    self._fault = repr(error)
                    log.warning("cannot measure job %s: %s", text.plain(holder.job.id), text.plain(self._fault))
        return turned

    def _recover(self, dead: list[Remains], lock_dirs: set[str]) -> bool:
        freed = recovery.recover(self._gate, dead, lock_dirs)
        for what in freed:
            log.info("recovered %s", text.plain(what))
        return bool(freed)


def _owner(path: str) -> str:
    with keys.Lock(path) as lock:
        return lock.job_name
