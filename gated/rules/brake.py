"""The brake: why a job whose turn has come should still wait.

The one-minute load takes minutes to fall after a heavy build, so it delays a job only while the CPU is busy too.
A sensor that could not be read delays nothing.
"""

from gated.rules.model import NO_BRAKE, Readings, Waiter
from gated.rules.verdict import Braked

LONGEST_S = 120.0
APART_S = 3.0  # time for one job's work to show in the readings before the next is let go
BUSY_PERCENT = 90.0


def overloaded(load: float | None, max_load: float) -> bool:
    """Whether the CPU is worth measuring."""
    return load is not None and load > max_load


class Brake:
    """For one walk along the line."""

    def __init__(self, readings: Readings, max_load: float, last_start_s: float, now_s: float) -> None:
        self._last_start_s, self._now_s = last_start_s, now_s
        self._has_delayed_one = False
        self._pressure: Braked | None = None
        if readings.memory_critical and max_load != NO_BRAKE:
            self._pressure = Braked("memory")
        elif overloaded(readings.load, max_load) and readings.measuring:
            self._pressure = Braked("measuring")
        elif overloaded(readings.load, max_load) and (readings.cpu_percent or 0) > BUSY_PERCENT:
            self._pressure = Braked("cpu", readings.load or 0, max_load, readings.cpu_percent or 0)

    def delay(self, waiter: Waiter, *, quick: bool) -> Braked | None:
        """Why the waiter must still wait, or None. Call it in serving order: a long job delays those behind it."""
        in_time = self._now_s < min((waiter.braked_s or self._now_s) + LONGEST_S, waiter.job.deadline_s)
        if quick:  # it would add little to the CPU's load
            return self._pressure if in_time and self._pressure == Braked("memory") else None
        if in_time:
            too_soon = waiter.braked_s and self._now_s < self._last_start_s + APART_S
            if self._pressure or self._has_delayed_one or too_soon:
                self._has_delayed_one = True
                return self._pressure or Braked("spacing")
        self._last_start_s = self._now_s
        return None
