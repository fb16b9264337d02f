"""The jobs' memory, against its budget and against what is really free.

A holder counts at what is expected of it, or at what was measured if that is more. A job and the calls nested in it
count once.

A job waits for memory only while another is at work, which will end and give some back. There are two exceptions. A
`--slots 0` call may never end either, so it always keeps to the budget. And simulators outlast their jobs, so once
several are booted, a known device that is down waits for its memory in any case.
"""

from gated.lean import Container, Sequence, Value, replace
from gated.rules.devices import MANY_BOOTED, SETTLED_S
from gated.rules.locks import Locks
from gated.rules.model import BashGate, Holder, Running, Share, Snapshot, Tag, Waiter, member_locks
from gated.rules.stages import stage_of
from gated.rules.verdict import ShortOfMemory

# A call with at most this share of the budget waits for no free memory. If it has no slot, it is not counted at all.
_NEGLIGIBLE = 0.01
_MOST_NAMED = 3


class _Part(Value):
    party: Holder | Waiter
    mib: float
    ancestors: tuple[str, ...]
    apart_mib: float = 0.0  # what it was measured at without the calls nested in it, if that is known
    is_at_work: bool = False  # and will end by itself
    is_lasting: bool = False  # it may never end


class Free(Value):
    """What the machine has free now."""

    mib: float
    booted: int = 0  # simulators


def free_in(snapshot: Snapshot) -> Free | None:
    """`simctl boot` returns long before its device has taken its memory. So that is set aside here."""
    if (free_mib := snapshot.readings.free_mib) is None:
        return None
    held = Locks()
    for holder in (each for each in snapshot.holders if each.share.size.device_mib):  # these count theirs
        held.add(holder, holder.locks)
    for device in snapshot.booted:
        is_growing = device.pids and device.up_s < SETTLED_S and not device.is_clone
        if is_growing and not held.conflicts(member_locks((device.spelling,))):
            free_mib -= max(0.0, snapshot.usual_device_mib - device.memory_mib)
    return Free(free_mib, len(snapshot.booted))


def _is_at_work(holder: Holder) -> bool:
    has_steps = isinstance(holder, Running) and holder.job.has_steps
    return stage_of(holder) not in ("slotless", "resting") and not has_steps


def _total_mib(parts: Sequence[_Part]) -> float:
    """A job's own figure includes its nested calls. So it counts at that, or at the calls' sum if that is more."""
    names = {part.party.name for part in parts}
    below: dict[str, float] = {}  # the sum of each job's calls, by its name. The outermost jobs are under ""
    for part in sorted(parts, key=lambda part: -len(part.ancestors)):
        parent = next((name for name in part.ancestors if name in names), "")
        below[parent] = below.get(parent, 0.0) + max(part.mib, part.apart_mib + below.get(part.party.name, 0.0))
    return below.get("", 0.0)


def _taken_mib(parts: Sequence[_Part]) -> float:
    """How much of their total they use already."""
    return _total_mib(
        [replace(each, mib=each.party.taken_mib if isinstance(each.party, Holder) else 0.0) for each in parts]
    )


def _largest(parts: Sequence[_Part]) -> tuple[tuple[Tag, float], ...]:
    return tuple([(part.party.tag, part.mib) for part in sorted(parts, key=lambda part: -part.mib)[:_MOST_NAMED]])


class Ledger:
    def __init__(self, holders: Sequence[Holder], budget_mib: float, free: Free | None = None) -> None:
        self._budget_mib, self._names = budget_mib, {each.name for each in holders}
        jobs = [each for each in holders if isinstance(each, Running | BashGate)]
        self._parts = [
            _Part(
                each,
                each.memory_mib,
                each.share.ancestors,
                0.0 if each.share.slots else each.usage.memory_mib,
                _is_at_work(each),
                stage_of(each) in ("slotless", "resting"),
            )
            for each in jobs
            if self._counts(each.share, each.memory_mib)
        ]
        long_jobs = {each.name: each for each in jobs if stage_of(each) in ("slotted", "outgrown")}
        self._smallest_long_mib = min((each.memory_mib for each in long_jobs.values()), default=0)
        self._long_mib = _total_mib([each for each in self._parts if each.party.name in long_jobs])
        self.used_mib = _total_mib(self._parts)
        self.taken_mib = _taken_mib(self._parts)
        self._free = free
        self._reserved_mib = 0.0
        self._reserver: Waiter | None = None

    def _counts(self, share: Share, mib: float) -> bool:
        return bool(share.slots) or mib > _NEGLIGIBLE * self._budget_mib

    def shortage(self, waiter: Waiter, share: Share, not_to_wait_for: Container[str] = ()) -> ShortOfMemory | None:
        """Why the share does not fit, or None if it does.

        A call in a job does not wait for that job's memory, since the job cannot end first. For the same reason it
        does not wait for the jobs in `not_to_wait_for`.
        """
        if lack := self._no_room_for_a_device(share):
            return lack
        wanted_mib, others = share.size.expected_mib, self._parts
        more_mib = wanted_mib
        if not self._names.isdisjoint(share.kin):
            more_mib = _total_mib([*others, _Part(waiter, wanted_mib, share.ancestors)]) - self.used_mib
            if more_mib <= 0:  # its job's figure covers it
                return None
            others = [each for each in others if each.party.name not in share.kin]
            others = [each for each in others if each.party.name not in not_to_wait_for]
        if not self._budget_mib or not self._counts(share, wanted_mib):
            return None
        if share.slots and all(each.is_lasting for each in others):  # it runs alone, even if it is over the budget
            return None
        return self._over_the_budget(waiter, wanted_mib, others) or self._not_free(more_mib, others)

    def _no_room_for_a_device(self, share: Share) -> ShortOfMemory | None:
        """This holds for a nested call too, and with no job at work."""
        device_mib = share.size.device_mib
        if not (
            share.size.boots_a_known_device and self._budget_mib and self._free and self._free.booted >= MANY_BOOTED
        ):
            return None
        others = [each for each in self._parts if each.party.name not in share.kin]
        free_mib = max(0.0, self._free.mib - (_total_mib(others) - _taken_mib(others)))
        if device_mib <= free_mib:
            return None
        at_work = _largest([each for each in others if each.is_at_work])
        return ShortOfMemory(device_mib, self.used_mib, self._budget_mib, holders=at_work, free_mib=free_mib)

    def _not_free(self, wanted_mib: float, others: list[_Part]) -> ShortOfMemory | None:
        at_work = [each for each in others if each.is_at_work]
        if not (self._free and at_work):
            return None
        free_mib = self._free.mib - (self.used_mib - self.taken_mib)
        lack = ShortOfMemory(wanted_mib, self.used_mib, self._budget_mib, free_mib=max(0.0, free_mib))
        if wanted_mib > max(free_mib, _NEGLIGIBLE * self._budget_mib):
            return replace(lack, holders=_largest(at_work))
        if self._reserver and wanted_mib > 0 and wanted_mib + self._reserved_mib > free_mib:
            return replace(lack, behind=self._reserver.tag)
        return None

    def _over_the_budget(self, waiter: Waiter, wanted_mib: float, others: list[_Part]) -> ShortOfMemory | None:
        if not others:  # a job that is alone may start, even if it needs more than the whole budget
            return None
        used_mib = self.used_mib if others is self._parts else _total_mib(others)
        if used_mib + wanted_mib > self._budget_mib:
            is_learned = wanted_mib and waiter.job.need.declared_mib is None
            return ShortOfMemory(
                wanted_mib,
                used_mib,
                self._budget_mib,
                holders=_largest(others),
                learned_as=waiter.job.origin.label if is_learned else "",
            )
        takes_reserved_memory = wanted_mib > 0 and used_mib + wanted_mib + self._reserved_mib > self._budget_mib
        if self._reserver and takes_reserved_memory:
            return ShortOfMemory(wanted_mib, used_mib, self._budget_mib, self._reserver.tag)
        return None

    def parties(self) -> list[Holder | Waiter]:
        found = [part.party for part in self._parts]
        return [*found, self._reserver] if self._reserver else found

    def give(self, waiter: Waiter, share: Share) -> None:
        if not self._counts(share, share.size.expected_mib):
            return
        is_at_work = share.slots > 0 and not waiter.job.has_steps
        self._parts.append(_Part(waiter, share.size.expected_mib, share.ancestors, 0.0, is_at_work, not share.slots))
        self.used_mib = _total_mib(self._parts) if share.ancestors else self.used_mib + share.size.expected_mib

    def reserve(self, waiter: Waiter, wanted_mib: float, *, lacks_a_slot: bool) -> None:
        """Keeps memory for a waiter. If it cannot start before a long job ends, that job will give it some."""
        if lacks_a_slot or self._long_mib + wanted_mib > self._budget_mib:
            wanted_mib -= self._smallest_long_mib
        if wanted_mib > self._reserved_mib:
            self._reserved_mib, self._reserver = wanted_mib, waiter
