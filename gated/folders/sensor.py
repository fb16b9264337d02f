"""The machine's sensors.

The daemon sees what sandboxes hide, so it publishes the readings that brake, for `gatectl`.
"""

import time

from gated import codec, host, wire
from gated.folders import files
from gated.folders.gate import Gate
from gated.lean import suppress
from gated.rules import brake
from gated.rules.snapshot import Capacity, Readings

_SAMPLE_S = 0.2  # the CPU's share is of the time between two readings
_STALE_S = 3.0  # the job before may have only just ended, so an older reading misleads


class Sensor:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._ticks: tuple[float, float] | None = None
        self._ticks_s = -_STALE_S
        self._cpu_percent: float | None = None
        self._published = False

    def read(self, capacity: Capacity) -> Readings:
        load = host.load()
        if brake.overloaded(load, capacity.max_load):
            self._sample_cpu()
        fresh = time.monotonic() - self._ticks_s < _STALE_S
        measuring = fresh and self._ticks is not None and self._cpu_percent is None
        free = host.available_memory_bytes() if capacity.memory_mib else None
        cpu_percent, free_mib = self._cpu_percent if fresh else None, free and free / 2**20
        return Readings(load, cpu_percent, measuring, host.memory_critical(), free_mib)

    def _sample_cpu(self) -> None:
        now_s, before = time.monotonic(), self._ticks
        recent = now_s - self._ticks_s < _STALE_S
        if now_s - self._ticks_s < _SAMPLE_S:
            return
        ticks = host.cpu_ticks()
        if ticks and before and recent and ticks[1] <= before[1]:
            return  # macOS repeats its last answer to those who ask often
        self._cpu_percent = (
            100 * (ticks[0] - before[0]) / (ticks[1] - before[1]) if ticks and before and recent else None
        )
        self._ticks, self._ticks_s = ticks, now_s

    def read_and_publish(self, capacity: Capacity) -> Readings:
        readings = self.read(capacity)
        may_brake = bool(readings.memory_critical) or brake.overloaded(readings.load, capacity.max_load)
        if may_brake or self._published:
            files.replace(self._gate.readings, wire.pack(codec.flatten(readings) | {"at_s": time.monotonic()}))
        self._published = may_brake
        return readings

    def published_or_own(self, capacity: Capacity) -> Readings:
        with suppress(ValueError):  # there is no daemon, or nothing brakes
            fields = wire.unpack(files.read(self._gate.readings) or b"")
            if 0 <= time.monotonic() - codec.decode(float, fields.get("at_s")) < _STALE_S:
                return codec.unflatten(Readings, fields)
        return self.read(capacity)
