"""Samples a running command's process tree, for the history and to show when it has stalled."""

from __future__ import annotations

import time

from gated import host
from gated.client.command import Command
from gated.folders import records
from gated.folders.place import Place
from gated.host import tree

_EVERY_S = 10.0
_LOAD_EVERY_S = 30.0
_MOST_LOADS = 2880
_IDLE_CPU_S = 0.05  # between two samples; a hung tool's timers use less


class Meter:
    def __init__(self, place: Place, command: Command) -> None:
        self._place, self._command = place, command
        self.family: dict[int, float] = {}  # as last seen
        self._started_s = time.monotonic()
        self._due_s = self._started_s + 1
        self._cpu_s = self._most_cpu_s = 0.0
        self._most_bytes = 0
        self._loads: list[tuple[float, float]] = []

    def sample(self, now_s: float) -> None:
        if now_s < self._due_s or self._command.status is not None:
            return
        self._due_s = now_s + min(_EVERY_S, (now_s - self._started_s) / 2)
        processes = tree.family(self._command.pid)
        self.family = dict.fromkeys((process.pid for process in processes), host.stamp())
        cpu_s, resident = tree.usage(processes)
        if not processes or abs(cpu_s - self._cpu_s) > _IDLE_CPU_S:  # what can't be seen is never called idle
            records.set_note(self._place.gate, self._place.job.name, records.BUSY, f"{now_s:.3f}")
        self._cpu_s, self._most_cpu_s = cpu_s, max(cpu_s, self._most_cpu_s)
        self._most_bytes = max(resident, self._most_bytes)
        if len(self._loads) < _MOST_LOADS and not (self._loads and time.time() - self._loads[-1][0] < _LOAD_EVERY_S):
            self._note_load()

    def _note_load(self) -> None:
        if (load := host.load()) is not None:
            self._loads.append((time.time(), load))

    def totals(self) -> dict[str, object]:
        """The kernel's accounts miss orphans and know only the largest process; the samples miss what is brief."""
        self._note_load()
        usage = self._command.usage
        if self._place.job.ancestors:  # the job above counts it
            return {}
        return {
            "cpu_s": max(self._most_cpu_s, usage.ru_utime + usage.ru_stime if usage else 0.0),
            "peak_kib": max(self._most_bytes, usage.ru_maxrss * host.MAXRSS_BYTES if usage else 0) / 1024,
            "loads": self._loads,
        }
