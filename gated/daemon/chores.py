"""The daemon's background tasks: recovering locks, measuring jobs, recording the history and removing old files.

Each chore has a thread of its own, so one that fails or hangs holds up no other.
"""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from gated import text
from gated.folders import keys, meter, records, recovery
from gated.folders.gate import Gate
from gated.history import intake
from gated.host.tree import Tree
from gated.lean import replace
from gated.rules.holder import Holder, OrphanedLocks, Running, Usage
from gated.rules.stages import stage_of

log = logging.getLogger("gated")

Work = Callable[[], object]  # returns something true if the table must look again
Chore = Callable[[Sequence[Holder], set[str]], Work | None]  # given the holders and lock folders, the work that is due

MEASURING = "measure jobs"
_FILE_S = 0.5  # the sooner a job is filed, the sooner the next of its kind has a forecast
_SWEEP_S = 3600.0


class Chores:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._fault = ""  # the last that was logged
        self._trees: dict[str, Tree | None] = {}  # a second trace is cheaper than a first
        self._usages: dict[str, Usage] = {}  # the table reads these only when it next looks
        self._filed_s = 0.0
        self._swept_s = -_SWEEP_S
        self.all: dict[str, Chore] = {
            "recover locks": self._recovery,
            MEASURING: self._measuring,
            "file the history": self._filing,
            "sweep": self._sweeping,
        }

    def _recovery(self, holders: Sequence[Holder], lock_dirs: set[str]) -> Work | None:
        running = {each.name for each in holders if isinstance(each, Running)}
        dead = [each for each in holders if isinstance(each, OrphanedLocks)]
        owners: dict[str, set[str]] = {}
        for folder in lock_dirs:
            with suppress(PermissionError, NotADirectoryError):  # a claim there says so, and so does `gatectl doctor`
                owners[folder] = set(map(_owner, keys.listing(folder)))
        has_strays = any(names - running - {""} for names in owners.values())
        return partial(self._recover, dead, set(owners)) if dead or has_strays else None

    def _recover(self, dead: list[OrphanedLocks], lock_dirs: set[str]) -> bool:
        freed = recovery.recover(self._gate, dead, lock_dirs)
        for what in freed:
            log.info("recovered %s", text.plain(what))
        return bool(freed)

    def _measuring(self, holders: Sequence[Holder], _: set[str]) -> Work | None:
        running = {each.name: each for each in holders if isinstance(each, Running) and not each.damaged}
        self._trees = {name: tree for name, tree in self._trees.items() if name in running}
        self._usages = {name: self._usages.get(name, each.usage) for name, each in running.items()}
        latest = (replace(each, usage=self._usages[name]) for name, each in running.items())
        due = [each for each in latest if time.monotonic() >= meter.due_s(each, each.usage)]
        return partial(self._measure, due) if due else None

    def _measure(self, holders: list[Running]) -> bool:
        """Says whether a job's stage has changed. One that can't be measured keeps no other from its turn."""
        turned = False
        for holder in holders:
            try:
                tree = self._trees[holder.name] = meter.trace(self._gate, holder, self._trees.get(holder.name))
                usage = self._usages[holder.name] = meter.measure(self._gate, holder, tree)
                if stage_of(holder) != stage_of(replace(holder, usage=usage)):
                    turned = True
                    records.ring(self._gate, holder.name)
            except Exception as error:
                if repr(error) != self._fault:
                    self._fault = repr(error)
                    log.warning("cannot measure job %s: %s", text.plain(holder.job.id), text.plain(self._fault))
        return turned

    def _filing(self, *_: object) -> Work | None:
        is_first = not self._filed_s  # that tells other callers which history is the gate's
        if not is_first and (
            time.monotonic() - self._filed_s < _FILE_S or not intake.is_due(self._gate, take_over=True)
        ):
            return None
        self._filed_s = time.monotonic()
        return partial(intake.absorb, self._gate, log.warning, retry=is_first)

    def _sweeping(self, *_: object) -> Work | None:
        if time.monotonic() - self._swept_s < _SWEEP_S:
            return None
        self._swept_s = time.monotonic()
        return self._gate.sweep


def _owner(path: str) -> str:
    with keys.Lock(path) as lock:
        return lock.job_name
