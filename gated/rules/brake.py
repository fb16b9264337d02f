"""The brake: why a job whose turn has come should still wait.

The one-minute load takes minutes to fall after a heavy build, so it holds a job only while the CPU is busy too.
A reading of None is a sensor that could not be read, and never holds.
"""

LONGEST_S = 120.0
APART_S = 3.0  # time for one job's work to show in the readings before the next is let go
BUSY_PERCENT = 90.0


def overloaded(load: float | None, max_load: float) -> bool:
    """Whether the CPU is worth measuring, which takes time."""
    return load is not None and load > max_load


def pressure(load: float | None, max_load: float, cpu_percent: float | None, memory_critical: bool | None) -> str:
    """The reason to hold a job, or "" if there is none."""
    if memory_critical:
        return "memory pressure is critical"
    if overloaded(load, max_load) and cpu_percent is not None and cpu_percent > BUSY_PERCENT:
        return f"the load is {load:.1f}, above {max_load:g}, and the CPU is {cpu_percent:.0f}% busy"
    return ""


def lifts_at(turn_s: float, deadline_s: float) -> float:
    """When a job starts whatever the readings say."""
    return min(turn_s + LONGEST_S, deadline_s)
