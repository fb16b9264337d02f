"""The daemon's slow work: recovering locks, filing the history and sweeping. In a thread, so no grant waits for it."""

import logging
import time
from collections.abc import Callable

import trio

from gated import settings, text
from gated.daemon.table import Table
from gated.folders import keys, recovery
from gated.history import intake

log = logging.getLogger("gated")

_FILE_S = 2.5
_SWEEP_S = 3600.0


class Chores:
    def __init__(self, table: Table, look: Callable[[], None]) -> None:
        self._table, self._gate, self._look = table, table.gate, look
        self._filed_s = 0.0
        self._swept_s = -_SWEEP_S

    async def do(self) -> None:
        """Whatever is due."""
        await self._recover()
        now_s = time.monotonic()
        # The first time tells other callers which history is the gate's.
        if not self._filed_s or (now_s - self._filed_s > _FILE_S and intake.is_due(self._gate, take_over=True)):
            self._filed_s = now_s
            await trio.to_thread.run_sync(intake.absorb, self._gate, log.warning, abandon_on_cancel=True)
        if now_s - self._swept_s > _SWEEP_S:
            self._swept_s = now_s
            await trio.to_thread.run_sync(self._gate.sweep)

    async def _recover(self) -> None:
        remains = [job for job in self._table.holders.values() if job.gone]
        lock_dirs = {settings.lock_dir(), *(job.lock_dir for job in self._table.line.values() if job.barred)}
        if remains or any(self._is_stray(path) for lock_dir in lock_dirs for path in keys.listing(lock_dir)):
            freed = await trio.to_thread.run_sync(
                recovery.recover, self._gate, remains, lock_dirs, abandon_on_cancel=True
            )
            for what in freed:
                log.info("recovered %s", text.plain(what))
            if freed:
                self._look()

    def _is_stray(self, path: str) -> bool:
        with keys.Lock(path) as lock:
            return bool(lock.job_name) and lock.job_name not in self._table.holders
