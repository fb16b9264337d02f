"""What a job is expected to cost, from the past runs of its kind.

Its memory goes by the largest recent peak, since plain `make` is mostly small and sometimes everything.
"""

from gated.lean import Sequence, Value, replace
from gated.rules.model import Forecast

RECENT = 20  # runs of a kind that its memory is taken from
LAST_RUNS = 5  # runs that say whether it is long
MARGIN = 1.15  # on the largest peak
USUAL_OF = 9  # runs that a usual duration is taken from


class PastRun(Value):
    run_s: float = 0.0
    peak_mib: float = 0.0
    succeeded: bool = False
    elsewhere: bool = False  # it started a tool that works outside its processes
    booted: bool = False  # it started a simulator, which its command line did not show


def usual_s(recent_s: Sequence[float]) -> float | None:
    """The median of a job's recent runs, or None if they differ too much to say anything."""
    if not (ordered := sorted(recent_s)):
        return None
    median_s = (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
    alike = sum(median_s / 2 - 1 <= each <= median_s * 2 + 1 for each in ordered)
    return median_s if alike > len(ordered) / 2 else None


def of_runs(runs: list[PastRun]) -> Forecast:
    """The latest is first. Only those that succeeded show what is usual, since a failure stops anywhere."""
    good = [run for run in runs if run.succeeded]
    *_, second_peak_mib, peak_mib = sorted([0.0, *(run.peak_mib for run in runs)])
    return Forecast(
        peak_mib,
        second_peak_mib,
        runs=tuple([(run.run_s, run.peak_mib) for run in runs]),
        usual_s=usual_s([run.run_s for run in good[:USUAL_OF]]),
        succeeded=bool(good),
        elsewhere=any(run.elsewhere for run in runs),
        booted=any(run.booted for run in runs),
    )


def at_least(forecast: Forecast, other: Forecast) -> Forecast:
    """`forecast`, with the memory of `other` where that is more."""
    return replace(
        forecast,
        booted=forecast.booted or other.booted,
        peak_mib=max(forecast.peak_mib, other.peak_mib),
        second_peak_mib=max(forecast.second_peak_mib, other.second_peak_mib),
    )


def expected_mib(past: Forecast, room_mib: float) -> float:
    """Its highest peak, with a margin. If that would not fit, its second highest, since one run may have leaked.

    If there is no second peak, it expects half of the room. `room_mib` is 0 if there is no budget.
    """
    if not room_mib or MARGIN * past.peak_mib <= room_mib:
        return MARGIN * past.peak_mib
    return MARGIN * past.second_peak_mib if past.second_peak_mib else room_mib / 2
