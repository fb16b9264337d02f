"""Summary statistics of a job's past runs, from which its length and its memory are predicted.

Its memory goes by the largest recent peak, since plain `make` is mostly small and sometimes builds everything.
"""

from gated.lean import Sequence, Value, replace

RECENT = 20  # This many runs of a kind say how much memory it needs.
LAST_RUNS = 5  # This many say whether it is long.
USUAL_OF = 9  # This many give its usual duration.
MARGIN = 1.15  # A job expects this many times its largest peak.


class PastRun(Value):
    run_s: float = 0.0
    peak_mib: float = 0.0
    succeeded: bool = False
    elsewhere: bool = False  # whether it started a tool that hands its work to a server
    booted: bool = False  # whether it booted a simulator, which its command line did not show


class Forecast(Value):
    """What the history says about a call. Each list of runs has the latest first."""

    peak_mib: float = 0.0
    second_peak_mib: float = 0.0  # the largest peak but one, or 0 if there has been only one run
    runs: tuple[tuple[float, float], ...] = ()  # the length and the peak of each recent run
    usual_s: float | None = None  # how long they take, if they are alike
    succeeded: bool = False  # whether any of them succeeded
    elsewhere: bool = False  # as in `PastRun`, for any of them
    booted: bool = False  # the same
    has_run_here: bool = False  # whether its command line or its label has run in this worktree
    line_runs_s: tuple[float, ...] = ()  # the lengths of the last runs of this very command line
    label_runs_s: tuple[float, ...] = ()  # the same for its label
    file_runs_s: tuple[tuple[str, tuple[float, ...]], ...] = ()  # the same after a change to each changed file


def usual_s(recent_s: Sequence[float]) -> float | None:
    """Returns the median of a job's recent runs, or None if they differ too much to say anything."""
    if not (ordered := sorted(recent_s)):
        return None
    median_s = (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
    alike = sum(median_s / 2 - 1 <= each <= median_s * 2 + 1 for each in ordered)
    return median_s if alike > len(ordered) / 2 else None


def of_runs(runs: list[PastRun]) -> Forecast:
    """`runs` has the latest first. Only those that succeeded show what is usual, since a failure stops anywhere."""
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
    """Returns `forecast`, with the memory of `other` where that is more."""
    return replace(
        forecast,
        booted=forecast.booted or other.booted,
        peak_mib=max(forecast.peak_mib, other.peak_mib),
        second_peak_mib=max(forecast.second_peak_mib, other.second_peak_mib),
    )


def expected_mib(past: Forecast, room_mib: float) -> float:
    """Returns its highest peak, with a margin. If that cannot fit, it assumes a leak and uses the second highest.

    If there is no second peak, it expects half of the room. `room_mib` is 0 if there is no budget.
    """
    if not room_mib or MARGIN * past.peak_mib <= room_mib:
        return MARGIN * past.peak_mib
    if past.second_peak_mib:
        return MARGIN * past.second_peak_mib
    return room_mib / 2
