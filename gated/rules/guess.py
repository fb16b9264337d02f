"""Predicts whether a call will be quick or long, and how much memory it will need.

A wrong guess costs time, and never a result. The guess leans to quick: most calls are, and a quick call that waits
for a slot loses more than a long one that starts early costs the others.
"""

from gated.lean import Sequence, replace
from gated.rules import forecast
from gated.rules.devices import meant_by
from gated.rules.memory import Ledger
from gated.rules.model import Capacity, Forecast, Job, Running, Size, Snapshot, Waiter, WhyLong

MANY_FILES = 20  # more changed files than this are taken for a rebase
_FIRST_QUICK_MIB = 256.0  # what a quick call expects, if its kind has had no quick run


def why_long(job: Job, past: Forecast, quick_s: float, overdue: Sequence[Job] = ()) -> WhyLong:
    """The first rule that makes the call long, or "". `overdue` are the unfiled runs that have passed `quick_s`."""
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
    def has_been_long(filed_s: Sequence[float], unfiled: Sequence[Job]) -> bool:
        """Whether there are runs, and each of the last five took longer than `quick`."""
        last_s = ([float("inf")] * len(unfiled) + list(filed_s))[: forecast.LAST_RUNS]
        return bool(last_s) and min(last_s) > quick_s

    line, label = job.origin.command_kind, job.origin.label_kind
    of_its_line = [each for each in overdue if line and each.origin.command_kind == line]
    of_its_label = [each for each in overdue if label and each.origin.label_kind == label]
    if has_been_long(past.line_runs_s, of_its_line):
        return "line"
    if not past.line_runs_s and has_been_long(past.label_runs_s, of_its_label):
        return "label"
    runs_by_file = dict(past.file_runs_s)
    for file in job.work.changed:
        if has_been_long(runs_by_file.get(file, ()), [each for each in of_its_label if file in each.work.changed]):
            return "file"
    return ""


class Sizer:
    """Says what to expect of each waiter in one snapshot."""

    def __init__(self, snapshot: Snapshot, capacity: Capacity) -> None:
        self._quick_s, self._booted, self._device_mib = capacity.quick_s, snapshot.booted, snapshot.usual_device_mib
        self._shut_down = snapshot.shut_down
        # Slotless jobs, such as dev servers, may never give their memory back.
        lasting = Ledger([each for each in snapshot.holders if not each.share.slots], capacity.memory_mib)
        self._room_mib = max(1.0, capacity.memory_mib - lasting.used_mib) if capacity.memory_mib else 0.0
        # The history learns of a run only after its end, but a run is known to be long as soon as it passes `quick`.
        self._overdue = [each.job for each in snapshot.ended]
        for holder in snapshot.holders:
            has_passed_quick = snapshot.now_s - holder.tag.started_s > self._quick_s
            if isinstance(holder, Running) and has_passed_quick and not holder.share.is_built:  # that build is filed
                self._overdue.append(holder.job)

    def is_booted(self, device: str) -> bool:
        return bool(meant_by(device, self._booted))

    def size(self, waiter: Waiter, members: tuple[str, ...]) -> Size:
        """Given one member of each pool. A run that may boot a simulator is long, and expects that device's memory."""
        job, need = waiter.job, waiter.job.need
        # A hold's past says only how long it lasts. Its steps have their own.
        past = waiter.forecast if waiter.forecast and not job.has_steps else Forecast()
        size = self._own_size(job, past)
        cold = [each for each in need.filled(need.devices, members) if not self.is_booted(each)]
        boots = max(len(cold), need.makes_clones)
        if not (boots or past.booted):
            return size
        device_mib = max(boots, 1) * self._device_mib
        total_mib = size.heavy_mib + device_mib if need.declared_mib is None else max(size.heavy_mib, device_mib)
        size = replace(size, expected_mib=total_mib, heavy_mib=total_mib, device_mib=device_mib, must_boot=boots > 0)
        size = replace(size, boots_a_known_device=any(meant_by(each, self._shut_down) for each in cold))
        return replace(size, why_long="boot") if size.quick_s else size

    def _own_size(self, job: Job, past: Forecast) -> Size:
        declared_mib = job.need.declared_mib
        full_mib = forecast.expected_mib(past, self._room_mib) if declared_mib is None else declared_mib
        if not (self._quick_s and job.need.slots):
            return Size(full_mib, full_mib)
        reason = why_long(job, past, self._quick_s, self._overdue)
        if reason or declared_mib is not None:
            return Size(full_mib, full_mib, self._quick_s, reason)
        quick_peak_mib = max((peak_mib for run_s, peak_mib in past.runs if run_s <= self._quick_s), default=0.0)
        quick_mib = forecast.MARGIN * quick_peak_mib or min(_FIRST_QUICK_MIB, self._room_mib / 4)
        return Size(min(quick_mib, full_mib or quick_mib), full_mib, self._quick_s)
