"""A guard against head-of-line blocking by jobs that may never end.

A lasting job has no slot, as a dev server does, or has been idle for a minute. A booted simulator lasts too. If those
alone keep a waiter out, then its wait may never end, and later calls must not queue behind it.
"""

from gated.lean import replace
from gated.rules import memory_sums
from gated.rules.request import Request
from gated.rules.resources import Resources
from gated.rules.resources.base import Inventory
from gated.rules.snapshot import Snapshot
from gated.rules.stages import stage_of
from gated.rules.verdict import Locked, Shortage, ShortOfMemory, ShortOfSlots
from gated.rules.waiter import BashWaiter


class LastingJobs:
    def __init__(self, snapshot: Snapshot, inventory: Inventory) -> None:
        # Without the setting `quick`, the gate is a plain queue, in which an idle job keeps its slot.
        stages = ("slotless", "resting") if inventory.capacity.quick_s else ("slotless",)
        self._lasting = [each for each in snapshot.holders if stage_of(each) in stages]
        self._names = {each.name for each in self._lasting}
        self._are_there_any = bool(self._lasting or snapshot.booted)
        # This is the inventory as it would be once all the other jobs have ended.
        self._inventory = replace(inventory, holders=self._lasting)
        if self._are_there_any and (free := inventory.free):
            returned_mib = memory_sums.taken_by(snapshot.holders) - memory_sums.taken_by(self._lasting)
            self._inventory = replace(self._inventory, free=replace(free, mib=free.mib + returned_mib))
        self._resources = Resources(self._inventory)

    def have_a_lock_of(self, request: Request) -> bool:
        return self._are_there_any and isinstance(self._resources.offer(request), Locked)

    def shortage(self, request: Request, now: Shortage) -> Shortage | None:
        """Returns why the request would fail even once all the other jobs have ended. `now` is why it fails now."""
        if not self._are_there_any:
            return None
        resources = self._resources
        own_jobs = [each for each in request.related_holders if each.name not in self._names]
        if own_jobs:  # These cannot end before the call does.
            resources = Resources(replace(self._inventory, holders=[*self._lasting, *own_jobs]))
        later = resources.offer(request)

        # Lasting jobs count for no slot. So only a call that wants the machine alone, or a Bash job, lacks slots here.
        lacks_slots = isinstance(later, ShortOfSlots) and not own_jobs
        lacks_memory = isinstance(later, ShortOfMemory) and not isinstance(request.waiter, BashWaiter)
        if not (isinstance(later, Shortage) and (lacks_slots or lacks_memory)):
            return None
        if isinstance(now, ShortOfMemory) and now.free_mib is not None:  # The user should see what is free now.
            return now
        return later
