"""Reads the machine. The daemon sees what sandboxes hide, so it publishes its readings for folder callers."""

from __future__ import annotations

import time

from gated import codec, host, wire
from gated.folders import files
from gated.folders.gate import Gate
from gated.lean import suppress
from gated.rules import brake
from gated.rules.model import Readings

_SAMPLE_S = 0.2  # the CPU's share is of the time between two readings
_STALE_S = 3.0  # the job before may have only just ended, so an older reading misleads


class Sensor:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._ticks: tuple[float, float] | None = None
        self._ticks_s = -_STALE_S
        self._cpu_percent: float | None = None
        self._published = False

    def read(self, max_load: float) -> Readings:
        load = host.load()
        if brake.overloaded(load, max_load):
            self._sample_cpu()
        fresh = time.monotonic() - self._ticks_s < _STALE_S
        measuring = fresh and self._ticks is not None and self._cpu_percent is None
        return Readings(load, self._cpu_percent if fresh else None, measuring, host.memory_critical())

    def _sample_cpu(self) -> None:
        now_s, before = time.monotonic(), self._ticks
        if now_s - self._ticks_s >= _SAMPLE_S:
            ticks, self._cpu_percent = host.cpu_ticks(), None
            if ticks and before and now_s - self._ticks_s < _STALE_S:
                self._cpu_percent = 100 * (ticks[0] - before[0]) / max(ticks[1] - before[1], 1e-9)
            self._ticks, self._ticks_s = ticks, now_s

    def read_and_publish(self, max_load: float) -> Readings:
        """Only readings that may hold a job, so that an idle daemon writes nothing."""
        readings = self.read(max_load)
        notable = bool(readings.memory_critical) or brake.overloaded(readings.load, max_load)
        if notable or self._published:
            files.replace(self._gate.readings, wire.pack(codec.flatten(readings) | {"at_s": time.monotonic()}))
        self._published = notable
        return readings

    def published_or_own(self, max_load: float) -> Readings:
        with suppress(ValueError):  # there is no daemon, or nothing notable
            fields = wire.unpack(files.read(self._gate.readings) or b"")
            if 0 <= time.monotonic() - codec.decode(float, fields.get("at_s")) < _STALE_S:
                return codec.unflatten(Readings, fields)
        return self.read(max_load)
