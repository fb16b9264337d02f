"""Job-size prediction: whether a call will be quick or long, and how much memory it will need.

A wrong prediction costs time, and never a result. In doubt, the rules predict a quick call. Most calls are quick, and
delaying one costs more than starting a long one early.
"""

from gated.lean import Sequence, replace
from gated.rules import forecast, memory_sums
from gated.rules.devices import meant_by
from gated.rules.forecast import Forecast
from gated.rules.holder import Running
from gated.rules.job import Job
from gated.rules.share import Size, WhyLong
from gated.rules.snapshot import Capacity, Snapshot
from gated.rules.waiter import Waiter

MANY_FILES = 20  # More changed files than this are taken for a rebase.
_FIRST_QUICK_MIB = 256.0  # A quick call expects this much, if its kind has had no quick run.


def why_long(job: Job, past: Forecast, quick_s: float, overdue: Sequence[Job] = ()) -> WhyLong:
    """Returns the first rule that makes the call long, or "" for a quick call.

    `overdue` are the runs that have passed `quick_s`, but are not in the history yet.
    """
    if job.is_hold:
        return "hold"
    if job.need.slots > 1:
        return "slots"
    if job.need.works_elsewhere or past.elsewhere:
        return "elsewhere"
    if job.work.is_unbuilt:
        return "unbuilt"
    if job.work.has_many_changes:
        return "many files"
    if not (job.work.is_known or past.has_run_here):
        return "unknown"
    return _why_long_by_its_past(job, past, quick_s, overdue)


def _why_long_by_its_past(job: Job, past: Forecast, quick_s: float, overdue: Sequence[Job]) -> WhyLong:
    def has_been_long(recorded_s: Sequence[float], unrecorded: Sequence[Job]) -> bool:
        """Says whether there are runs, and each of the last few took longer than `quick_s`."""
        lengths_s = [float("inf")] * len(unrecorded) + list(recorded_s)
        return bool(lengths_s) and min(lengths_s[: forecast.LAST_RUNS]) > quick_s

    same_command, same_label = [], []
    for other in overdue:
        if job.origin.command_kind and other.origin.command_kind == job.origin.command_kind:
            same_command.append(other)
        if job.origin.label_kind and other.origin.label_kind == job.origin.label_kind:
            same_label.append(other)

    if has_been_long(past.line_runs_s, same_command):
        return "line"
    if not past.line_runs_s and has_been_long(past.label_runs_s, same_label):
        return "label"
    runs_by_file = dict(past.file_runs_s)
    for file in job.work.changed:
        same_file = [each for each in same_label if file in each.work.changed]
        if has_been_long(runs_by_file.get(file, ()), same_file):
            return "file"
    return ""


class Predictor:
    """It says what to expect of each waiter in one snapshot."""

    def __init__(self, snapshot: Snapshot, capacity: Capacity) -> None:
        self._snapshot, self._quick_s = snapshot, capacity.quick_s
        # Jobs without a slot, such as dev servers, may never give their memory back.
        self._room_mib = 0.0
        if budget_mib := capacity.memory_mib:
            slotless = [each for each in snapshot.holders if not each.share.slots]
            self._room_mib = max(1.0, budget_mib - memory_sums.counted_for(slotless, budget_mib))
        # The history learns of a run only after its end, but a run is known to be long as soon as it passes `quick`.
        self._overdue = [each.job for each in snapshot.ended]
        for holder in snapshot.holders:
            has_passed_quick = snapshot.now_s - holder.tag.started_s > self._quick_s
            is_recorded = holder.share.is_built  # The build of a `cargo run` is recorded when its program starts.
            if isinstance(holder, Running) and has_passed_quick and not is_recorded:
                self._overdue.append(holder.job)

    def is_booted(self, device: str) -> bool:
        return bool(meant_by(device, self._snapshot.booted))

    def size(self, waiter: Waiter, members: tuple[str, ...]) -> Size:
        """Returns the prediction, given one member of each pool. A job that may boot a simulator is long."""
        job, need = waiter.job, waiter.job.need
        past = Forecast()
        if waiter.forecast and not job.has_steps:  # A hold's past says only how long it lasts, and not what it costs.
            past = waiter.forecast
        size = self._size_without_simulators(job, past)

        down = [each for each in need.filled(need.devices, members) if not self.is_booted(each)]
        must_boot = bool(down) or need.makes_clones
        if not (must_boot or past.booted):
            return size
        device_mib = max(len(down), 1) * self._snapshot.usual_device_mib
        if need.declared_mib is None:
            total_mib = size.long_mib + device_mib
        else:  # The user's figure includes the simulator.
            total_mib = max(size.long_mib, device_mib)
        return replace(
            size,
            expected_mib=total_mib,
            long_mib=total_mib,
            why_long="boot" if size.quick_s else "",
            device_mib=device_mib,
            must_boot=must_boot,
            boots_a_known_device=any(meant_by(each, self._snapshot.shut_down) for each in down),
        )

    def _size_without_simulators(self, job: Job, past: Forecast) -> Size:
        long_mib = job.need.declared_mib
        if long_mib is None:
            long_mib = forecast.expected_mib(past, self._room_mib)
        if not (self._quick_s and job.need.slots):
            return Size(long_mib, long_mib)
        reason = why_long(job, past, self._quick_s, self._overdue)
        if reason or job.need.declared_mib is not None:
            return Size(long_mib, long_mib, self._quick_s, reason)

        # A quick call goes by its kind's quick runs alone.
        quick_peaks_mib = [peak_mib for run_s, peak_mib in past.runs if run_s <= self._quick_s]
        quick_mib = forecast.MARGIN * max(quick_peaks_mib, default=0.0)
        if not quick_mib:
            quick_mib = min(_FIRST_QUICK_MIB, self._room_mib / 4)
        if long_mib:
            quick_mib = min(quick_mib, long_mib)
        return Size(quick_mib, long_mib, self._quick_s)
