"""What a job is expected to cost, from the past runs of its kind, and whether it may start without a slot.

A kind is judged by its costliest run: plain `make` is mostly quick and sometimes everything.
"""

from gated.lean import Iterable, Sequence, replace
from gated.rules.memory import Ledger
from gated.rules.model import Capacity, Forecast, Need, Running, Size, Snapshot, Waiter

RECENT = 20  # runs of a kind that count
MARGIN = 1.15  # on the largest peak
USUAL_OF = 9  # runs that a usual duration is taken from
_ALWAYS = 3  # it takes this many runs to say that a kind has always been heavy

# A job is cheap if it costs a small share of the typical job that it would wait for, or is under these floors.
_CPU_SHARE, _CHEAP_CPU_S = 0.05, 1.0
_MEMORY_SHARE, _CHEAP_MIB, _BUDGET_SHARE = 0.25, 128.0, 0.02

TRIAL_CPU_S = 2.0  # a job on trial has proved heavy past this, or past what is cheap if that is more
_TRIAL_MIB = 256.0  # what a trial expects, if its kind has never succeeded
_ANY_MIB = 2.0**30


def usual_s(recent_s: Sequence[float]) -> float | None:
    """The median of a job's recent runs, or None if they differ too much to say anything."""
    if not (ordered := sorted(recent_s)):
        return None
    median_s = (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
    alike = sum(median_s / 2 - 1 <= each <= median_s * 2 + 1 for each in ordered)
    return median_s if alike > len(ordered) / 2 else None


def of_runs(runs: list[Forecast]) -> Forecast:
    """From single runs, the latest first. Only those that succeeded show what is usual: a failure stops anywhere."""
    heaviest, good = max(runs, key=lambda run: run.cpu_s), [run for run in runs if run.succeeded]
    *_, second_peak_mib, peak_mib = sorted([0.0, *(run.peak_mib for run in runs)])
    return Forecast(
        heaviest.cpu_s,
        peak_mib,
        heaviest.run_s,
        succeeded=bool(good),
        elsewhere=any(run.elsewhere for run in runs),
        second_peak_mib=second_peak_mib,
        most_cpu_s=heaviest.cpu_s,
        least_cpu_s=min(run.cpu_s for run in good) if len(good) >= _ALWAYS else 0.0,
        least_peak_mib=min((run.peak_mib for run in good), default=0.0),
        usual_s=usual_s([run.run_s for run in good[:USUAL_OF]]),
    )


def at_least(forecast: Forecast, other: Forecast) -> Forecast:
    """`forecast`, with the costs of `other` where those are higher."""
    heaviest = max(forecast, other, key=lambda each: each.cpu_s)
    return replace(
        forecast,
        cpu_s=heaviest.cpu_s,
        run_s=heaviest.run_s,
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


def cheap_beside(costs: Iterable[Forecast], budget_mib: float) -> Forecast:
    """The most CPU time and memory that a light job may use, beside jobs with these costs."""
    heavy = sorted((each for each in costs if each.cpu_s > _CHEAP_CPU_S), key=lambda each: each.cpu_s)
    typical = heavy[(len(heavy) - 1) // 2] if heavy else Forecast()
    cpu_s = max(_CHEAP_CPU_S, _CPU_SHARE * typical.cpu_s)
    return Forecast(cpu_s, max(_CHEAP_MIB, _BUDGET_SHARE * budget_mib, _MEMORY_SHARE * typical.peak_mib))


def is_light(need: Need, forecast: Forecast | None, cheap: Forecast) -> bool:
    """Whether this command line has always been cheap. Other lines, and other worktrees, prove nothing."""
    if forecast is None or not forecast.is_proven or forecast.elsewhere or need.works_elsewhere or need.slots > 1:
        return False
    most_cpu_s, most_mib = max(forecast.cpu_s, forecast.most_cpu_s), max(forecast.peak_mib, need.declared_mib or 0)
    return most_cpu_s <= cheap.cpu_s and most_mib <= cheap.peak_mib


class Sizer:
    """For the jobs in one snapshot."""

    def __init__(self, snapshot: Snapshot, capacity: Capacity) -> None:
        self._auto, self._budget_mib = capacity.auto, capacity.memory_mib
        jobs = [each for each in snapshot.holders if isinstance(each, Running)]
        heavy = [each for each in jobs if each.counts_against_the_slots]
        costs = [
            Forecast(max(each.share.size.expected_cpu_s, each.usage.most_cpu_s), each.memory_mib) for each in heavy
        ]
        self._cheap = cheap_beside(costs, capacity.memory_mib)
        self._trial_cpu_s = max(TRIAL_CPU_S, self._cheap.cpu_s)
        # Slotless jobs, such as dev servers, may never give their memory back.
        lasting = Ledger([each for each in snapshot.holders if not each.share.slots], capacity.memory_mib)
        self._room_mib = max(1.0, capacity.memory_mib - lasting.used_mib) if capacity.memory_mib else 0.0
        # The history learns of a run only when it ends. So a kind is not light while a costly run of it is going on.
        turned = [each for each in jobs if each.share.size.light and not each.is_light]
        costly = [each for each in heavy if each.usage.most_cpu_s > self._cheap.cpu_s]
        self._costly_kinds = {each.job.origin.command_kind for each in turned + costly} - {""}

    def size(self, waiter: Waiter) -> Size:
        """What is expected of the waiter if it takes a slot, or if it is light and needs none."""
        need, past = waiter.job.need, _past_of(waiter)
        memory_mib = expected_mib(past, self._room_mib) if need.declared_mib is None else need.declared_mib
        size = Size(memory_mib, past.cpu_s, past.run_s)
        is_costly_now = waiter.has_started or waiter.job.origin.command_kind in self._costly_kinds
        if not self._auto or is_costly_now or not is_light(need, past, self._cheap):
            return size
        # A known tool's light call is watched like a trial, but does not count towards the limit on trials.
        if need.may_try:
            return replace(self._as_a_trial(size, need), on_trial=False)
        return replace(size, light=True, cheap_cpu_s=self._cheap.cpu_s, cheap_mib=self._cheap.peak_mib)

    def trial_size(self, waiter: Waiter, size: Size) -> Size | None:
        """What is expected of the waiter on trial, or None if it is not to be tried."""
        need, past = waiter.job.need, _past_of(waiter)
        is_known_heavy = past.elsewhere or (past.is_proven and past.least_cpu_s > self._trial_cpu_s)
        needs_no_trial = size.light or waiter.has_started
        if not (self._auto and need.may_try) or needs_no_trial or is_known_heavy:
            return None
        if need.declared_mib is None:
            learned_mib = min(MARGIN * past.least_peak_mib, size.expected_mib)
            size = replace(size, expected_mib=learned_mib or min(_TRIAL_MIB, self._room_mib / 4))
        return self._as_a_trial(size, need)

    def _as_a_trial(self, size: Size, need: Need) -> Size:
        return replace(
            size,
            light=True,
            cheap_cpu_s=self._trial_cpu_s,
            cheap_mib=_ANY_MIB,
            on_trial=True,
            is_suspendable=need.may_suspend,
        )


def _past_of(waiter: Waiter) -> Forecast:
    """A hold's past says only how long it lasts. Its steps have their own."""
    return waiter.forecast if waiter.forecast and not waiter.job.is_hold else Forecast()
