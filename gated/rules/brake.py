"""Backpressure, which the manual calls the brake. It delays a job whose turn has come while the machine is overloaded.

The one-minute load takes minutes to fall after a heavy build, so it delays a job only while the CPU is busy too.
A sensor that could not be read delays nothing.
"""

from gated.rules.share import Share
from gated.rules.snapshot import NO_BRAKE, Readings, Snapshot
from gated.rules.stages import stage_of
from gated.rules.verdict import Braked
from gated.rules.waiter import Waiter

LONGEST_S = 120.0
APART_S = 3.0  # One job's work needs this long to show in the readings, before the next is let go.
BUSY_PERCENT = 90.0


def overloaded(load: float | None, max_load: float) -> bool:
    """Says whether the CPU is worth measuring."""
    return load is not None and load > max_load


class Brake:
    """An instance serves one pass over the queue."""

    def __init__(self, snapshot: Snapshot, max_load: float) -> None:
        self._now_s = snapshot.now_s
        self._pressure = _pressure(snapshot.readings, max_load)
        self._has_delayed_one = False
        self._last_start_s = 0.0
        for holder in snapshot.holders:
            if stage_of(holder) == "slotted":
                self._last_start_s = max(self._last_start_s, holder.tag.started_s)

    def delay(self, waiter: Waiter, share: Share) -> Braked | None:
        """Returns why the waiter must still wait, or None. Call it in serving order: a long job delays those behind."""
        braked_since_s = waiter.braked_s or self._now_s
        may_wait_longer = self._now_s < min(braked_since_s + LONGEST_S, waiter.job.deadline_s)
        if share.size.is_quick:  # It would add little to the CPU's load.
            if may_wait_longer and self._pressure == Braked("memory"):
                return self._pressure
            return None
        is_too_soon = waiter.braked_s and self._now_s < self._last_start_s + APART_S
        if may_wait_longer and (self._pressure or self._has_delayed_one or is_too_soon):
            self._has_delayed_one = True
            return self._pressure or Braked("spacing")
        self._last_start_s = self._now_s
        return None


def _pressure(readings: Readings, max_load: float) -> Braked | None:
    if readings.memory_critical and max_load != NO_BRAKE:
        return Braked("memory")
    if not overloaded(readings.load, max_load):
        return None
    if readings.measuring:
        return Braked("measuring")
    if readings.load and readings.cpu_percent and readings.cpu_percent > BUSY_PERCENT:
        return Braked("cpu", readings.load, max_load, readings.cpu_percent)
    return None
