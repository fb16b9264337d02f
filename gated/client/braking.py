"""Reads the sensors for a job whose turn has come, and applies the brake's rule."""

from __future__ import annotations

from gated import host
from gated.lean import suppress
from gated.rules import brake

_SAMPLE_S = 0.25
_RECHECK_S = 1.0
_UNTOLD_S = 1.0  # a shorter wait for the job ahead, or for a reading, is no news


class Braking:
    def __init__(self, deadline_s: float) -> None:
        self._deadline_s = deadline_s
        self._turn_s = 0.0
        self._sampled_s = 0.0
        self._cpu_percent: float | None = None
        self._was_held = self._was_second = False
        self._apart_until_s = 0.0
        self.wake_at_s = 0.0
        self.reason = ""  # worth telling

    def holds(self, now_s: float, max_load: float, *, second: bool) -> bool:
        self._turn_s = self._turn_s or now_s
        lifts_at_s = brake.lifts_at(self._turn_s, self._deadline_s)
        if now_s >= lifts_at_s:
            return False
        load = host.load()
        measuring = brake.overloaded(load, max_load) and not self._measure(now_s)
        pressure = brake.pressure(load, max_load, self._cpu_percent, host.memory_critical())
        self._was_held |= bool(pressure)
        if self._was_held and self._was_second:
            self._apart_until_s = now_s + brake.APART_S
        self._was_second = second
        self.wake_at_s = min(lifts_at_s, now_s + (_SAMPLE_S if measuring else _RECHECK_S))
        self.reason = f"braked, since {pressure}" if pressure else ""
        if not pressure and second and now_s - self._turn_s >= _UNTOLD_S:
            self.reason = "the job ahead starts first"
        elif not pressure and now_s < self._apart_until_s:
            self.reason = "the brake has lifted, and held jobs start a few seconds apart"
        return bool(self.reason or measuring or second)

    def _measure(self, now_s: float) -> bool:
        """Whether the reading is of the recent past. The job before has only just ended, so an older one misleads."""
        import psutil

        elapsed_s = now_s - self._sampled_s
        if elapsed_s < _SAMPLE_S:
            return self._cpu_percent is not None
        self._sampled_s, self._cpu_percent = now_s, None
        with suppress(psutil.Error, OSError):
            percent = psutil.cpu_percent()  # since the last call
            if elapsed_s > 3 * _RECHECK_S:
                return False
            self._cpu_percent = percent
        return True
