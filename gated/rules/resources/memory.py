"""Admission control by memory. A job must fit into the budget, and into what the machine really has free.

A job waits for memory only while another job is at work, which will end and give some back. There are two exceptions:

- A call without a slot may never end either, so it keeps to the budget even beside jobs that are not at work.
- Simulators outlast their jobs. So once several are booted, the boot of another waits for its memory in any case.
"""

from gated.lean import Sequence, replace
from gated.rules import memory_sums
from gated.rules.devices import MANY_BOOTED, SETTLED_S
from gated.rules.holder import BashGate, Holder, Running, Tag
from gated.rules.lock_names import member_locks
from gated.rules.lock_table import LockTable
from gated.rules.memory_sums import NEGLIGIBLE, Charge, taken_mib, total_mib
from gated.rules.request import Request
from gated.rules.resources.base import FreeMemory, Inventory, Resource
from gated.rules.share import Share
from gated.rules.snapshot import Snapshot
from gated.rules.stages import stage_of
from gated.rules.verdict import Paused, Shortage, ShortOfMemory, ShortOfSlots, keeps_its_turn
from gated.rules.waiter import Waiter

_MOST_NAMED = 3


class Memory(Resource):
    def __init__(self, inventory: Inventory) -> None:
        self._budget_mib, self._free = inventory.capacity.memory_mib, inventory.free
        self._jobs_with_a_waiter = inventory.jobs_with_a_waiter
        self._charges = memory_sums.charges_of(inventory.holders, self._budget_mib)
        self._used_mib = total_mib(self._charges)
        self._taken_mib = taken_mib(self._charges)

        long_jobs = []
        for charge in self._charges:
            if isinstance(charge.party, Holder) and stage_of(charge.party) in ("slotted", "outgrown"):
                long_jobs.append(charge)
        self._long_jobs_mib = total_mib(long_jobs)
        self._smallest_long_job_mib = min((each.mib for each in long_jobs), default=0.0)

        # Only the largest reservation is kept, since the waiters start one after another.
        self._reserved_mib = 0.0
        self._reserver: Waiter | None = None

    def shortage(self, request: Request, share: Share) -> ShortOfMemory | None:
        wanted_mib = share.size.expected_mib
        if not self._budget_mib:
            return None
        if shortage := self._no_room_for_a_simulator(share):
            return shortage
        if not memory_sums.is_counted(share, wanted_mib, self._budget_mib):
            return None

        added_mib, rivals = wanted_mib, self._charges
        if request.related_holders:
            added_mib = total_mib([*rivals, Charge(request.waiter, wanted_mib, share.ancestors)]) - self._used_mib
            if added_mib <= 0:  # Its job's figure covers it.
                return None
            rivals = [each for each in rivals if self._can_end_first(each, request)]
        runs_alone = not rivals or (share.slots > 0 and all(each.is_lasting for each in rivals))
        if runs_alone:  # It starts even if it needs more than the whole budget.
            return None
        return self._over_the_budget(request.waiter, wanted_mib, rivals) or self._not_free(added_mib, rivals)

    def take(self, request: Request, share: Share) -> None:
        mib = share.size.expected_mib
        if not memory_sums.is_counted(share, mib, self._budget_mib):
            return
        has_steps = request.waiter.job.has_steps
        self._charges.append(Charge(request.waiter, mib, share.ancestors, 0.0, not share.slots, has_steps))
        if share.ancestors:
            self._used_mib = total_mib(self._charges)
        else:
            self._used_mib += mib

    def reserve(self, request: Request, reason: Shortage | Paused) -> None:
        """If the waiter cannot start before a long job ends, it reserves only what that job will not give back."""
        if not keeps_its_turn(reason):
            return
        wanted_mib = request.size.expected_mib
        if isinstance(reason, ShortOfSlots) or self._long_jobs_mib + wanted_mib > self._budget_mib:
            wanted_mib -= self._smallest_long_job_mib
        if wanted_mib > self._reserved_mib:
            self._reserved_mib, self._reserver = wanted_mib, request.waiter

    def users(self, request: Request, shortage: Shortage) -> list[Holder | Waiter]:
        users = [charge.party for charge in self._charges]
        if self._reserver:
            users.append(self._reserver)
        return users

    def confirm(self, request: Request, claimer: Running) -> bool:
        """A call inside a job is not checked again. That would need the queue, which a claimer does not read."""
        has_a_related_job = any(isinstance(each, Running | BashGate) for each in request.related_holders)
        return has_a_related_job or bool(claimer.share.ancestors) or not self.shortage(request, claimer.share)

    def _can_end_first(self, rival: Charge, request: Request) -> bool:
        """A nested call waits neither for its own job, nor for one that waits for a call too. That could deadlock."""
        return rival.party.name not in request.related and rival.party.name not in self._jobs_with_a_waiter

    def _over_the_budget(self, waiter: Waiter, wanted_mib: float, rivals: list[Charge]) -> ShortOfMemory | None:
        used_mib = self._used_mib if rivals is self._charges else total_mib(rivals)
        shortage = ShortOfMemory(wanted_mib, used_mib, self._budget_mib)
        if used_mib + wanted_mib > self._budget_mib:
            if wanted_mib and waiter.job.need.declared_mib is None:
                shortage = replace(shortage, learned_as=waiter.job.origin.label)
            return replace(shortage, holders=_largest(rivals))
        return self._if_it_takes_what_is_reserved(shortage, wanted_mib, self._budget_mib - used_mib)

    def _not_free(self, wanted_mib: float, rivals: list[Charge]) -> ShortOfMemory | None:
        at_work = [each for each in rivals if each.will_give_back]
        if not (self._free and at_work):
            return None
        yet_to_be_taken_mib = self._used_mib - self._taken_mib
        free_mib = self._free.mib - yet_to_be_taken_mib
        shortage = ShortOfMemory(wanted_mib, self._used_mib, self._budget_mib, free_mib=max(0.0, free_mib))
        if wanted_mib > free_mib and wanted_mib > NEGLIGIBLE * self._budget_mib:
            return replace(shortage, holders=_largest(at_work))
        return self._if_it_takes_what_is_reserved(shortage, wanted_mib, free_mib)

    def _if_it_takes_what_is_reserved(
        self, shortage: ShortOfMemory, mib: float, room_mib: float
    ) -> ShortOfMemory | None:
        if self._reserver and mib > 0 and mib + self._reserved_mib > room_mib:
            return replace(shortage, behind=self._reserver.tag)
        return None

    def _no_room_for_a_simulator(self, share: Share) -> ShortOfMemory | None:
        """This check applies to a nested call too, and even when no job is at work."""
        if not (share.size.boots_a_known_device and self._free and self._free.booted >= MANY_BOOTED):
            return None
        rivals = [each for each in self._charges if each.party.name not in share.related]
        yet_to_be_taken_mib = total_mib(rivals) - taken_mib(rivals)
        free_mib = max(0.0, self._free.mib - yet_to_be_taken_mib)
        if share.size.device_mib <= free_mib:
            return None
        at_work = _largest([each for each in rivals if each.will_give_back])
        return ShortOfMemory(share.size.device_mib, self._used_mib, self._budget_mib, None, at_work, free_mib=free_mib)


def free_memory(snapshot: Snapshot) -> FreeMemory | None:
    """`simctl boot` returns long before its simulator has taken its memory, so that memory is set aside here."""
    free_mib = snapshot.readings.free_mib
    if free_mib is None:
        return None
    counted_by_a_job = LockTable()
    for holder in snapshot.holders:
        if holder.share.size.device_mib:
            counted_by_a_job.add(holder, holder.locks)
    for device in snapshot.booted:
        is_growing = device.pids and device.up_s < SETTLED_S and not device.is_clone
        if is_growing and not counted_by_a_job.conflicts(member_locks((device.spelling,))):
            free_mib -= max(0.0, snapshot.usual_device_mib - device.memory_mib)
    return FreeMemory(free_mib, len(snapshot.booted))


def _largest(charges: Sequence[Charge]) -> tuple[tuple[Tag, float], ...]:
    largest = sorted(charges, key=lambda each: -each.mib)[:_MOST_NAMED]
    return tuple([(each.party.tag, each.mib) for each in largest])
