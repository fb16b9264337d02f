"""What a job is expected to cost, from the past runs of its kind, and whether that is little enough to need no slot.

A kind is judged by its costliest run: plain `make` is mostly quick and sometimes everything.
"""

from gated.lean import Iterable, replace
from gated.rules.memory import Ledger
from gated.rules.model import Capacity, Forecast, Need, Running, Size, Snapshot, Waiter

RECENT = 20  # runs of a kind that count
MARGIN = 1.15  # on the largest peak

# What is cheap: a share of the typical heavy job that it would wait for, and whatever is under these floors.
_CPU_SHARE, _CHEAP_CPU_S = 0.05, 1.0
_MEMORY_SHARE, _CHEAP_MIB, _BUDGET_SHARE = 0.25, 128.0, 0.02


def costliest(runs: list[Forecast]) -> Forecast:
    heaviest = max(runs, key=lambda run: run.cpu_s)
    peak_mib, second_peak_mib = max(run.peak_mib for run in runs), max(run.second_peak_mib for run in runs)
    succeeded, elsewhere = any(run.succeeded for run in runs), any(run.elsewhere for run in runs)
    return Forecast(heaviest.cpu_s, peak_mib, heaviest.run_s, succeeded, elsewhere, second_peak_mib=second_peak_mib)


def of_runs(runs: list[Forecast]) -> Forecast:
    """From single runs, each given once."""
    peaks_mib = sorted([0.0, *(run.peak_mib for run in runs)])
    return replace(costliest(runs), second_peak_mib=peaks_mib[-2])


def expected_mib(past: Forecast, room_mib: float) -> float:
    """A peak that could keep a kind out for good must have been seen twice: once may have been a leak.

    Until then the kind goes by its other runs. If it has none, it expects half of the room. 0 is no limit.
    """
    if not room_mib or MARGIN * past.peak_mib <= room_mib:
        return MARGIN * past.peak_mib
    return MARGIN * past.second_peak_mib or room_mib / 2


def cheap_beside(costs: Iterable[Forecast], budget_mib: float) -> Forecast:
    """The most that a light job may use."""
    heavy = sorted((each for each in costs if each.cpu_s > _CHEAP_CPU_S), key=lambda each: each.cpu_s)
    typical = heavy[(len(heavy) - 1) // 2] if heavy else Forecast()
    cpu_s = max(_CHEAP_CPU_S, _CPU_SHARE * typical.cpu_s)
    return Forecast(cpu_s, max(_CHEAP_MIB, _BUDGET_SHARE * budget_mib, _MEMORY_SHARE * typical.peak_mib))


def is_light(need: Need, forecast: Forecast | None, cheap: Forecast) -> bool:
    """Runs that all failed prove nothing: they may have stopped before the work."""
    if forecast is None or not forecast.succeeded or forecast.elsewhere or need.works_elsewhere or need.slots > 1:
        return False
    return forecast.cpu_s <= cheap.cpu_s and max(forecast.peak_mib, need.declared_mib or 0) <= cheap.peak_mib


class Sizer:
    """For the jobs in one snapshot."""

    def __init__(self, snapshot: Snapshot, capacity: Capacity) -> None:
        self._auto, self._budget_mib = capacity.auto, capacity.memory_mib
        heavy = [each for each in snapshot.holders if isinstance(each, Running) and not each.is_light]
        costs = [
            Forecast(max(each.share.size.expected_cpu_s, each.usage.most_cpu_s), each.memory_mib) for each in heavy
        ]
        self._cheap = cheap_beside(costs, capacity.memory_mib)
        # Jobs without a slot, such as dev servers, may never give their memory back.
        lasting = Ledger([each for each in snapshot.holders if not each.share.slots], capacity.memory_mib)
        self._room_mib = capacity.memory_mib and max(1.0, capacity.memory_mib - lasting.used_mib)
        # A run that is still going counts too, once it has cost too much.
        costly = (each for each in heavy if each.share.size.light or each.usage.most_cpu_s > self._cheap.cpu_s)
        self._costly_kinds = {kind for each in costly for kind in each.job.origin.kinds[:1]}
        # Those that are light only by analogy are tried one of a kind at a time, until that one ends or rests.
        trials = (each for each in snapshot.holders if isinstance(each, Running) and each.share.size.on_trial)
        self._kinds_on_trial = {kind for each in trials if not each.is_idle for kind in each.job.origin.kinds}

    def size(self, waiter: Waiter) -> Size:
        """For each waiter in turn."""
        need, past, cheap = waiter.job.need, waiter.forecast or Forecast(), self._cheap
        memory_mib = expected_mib(past, self._room_mib) if need.declared_mib is None else need.declared_mib
        light = self._auto and is_light(need, waiter.forecast, cheap)
        kinds = waiter.job.origin.kinds
        in_doubt = past.by_analogy and not self._kinds_on_trial.isdisjoint(kinds)
        if not light or in_doubt or not self._costly_kinds.isdisjoint(kinds[:1]):
            return Size(memory_mib, past.cpu_s, past.run_s)
        self._kinds_on_trial.update(kinds if past.by_analogy else ())
        return Size(memory_mib, past.cpu_s, past.run_s, True, cheap.cpu_s, cheap.peak_mib, past.by_analogy)
