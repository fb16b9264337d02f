"""A counting semaphore on the jobs that boot simulators. It applies with the setting `quick`.

A boot starts hundreds of processes outside its job, which neither the slots nor a lower priority hold back. The
simulators themselves are locks, and their memory is part of `memory`.
"""

from gated.rules.holder import Holder
from gated.rules.request import Request
from gated.rules.resources.base import Inventory, Resource
from gated.rules.share import Share
from gated.rules.stages import stage_of
from gated.rules.verdict import AtLimit, Shortage
from gated.rules.waiter import Waiter

_LIMIT = 2


class Boots(Resource):
    def __init__(self, inventory: Inventory) -> None:
        self._applies = inventory.capacity.quick_s > 0
        self._with_a_slot = {each.name for each in inventory.holders if each.share.slots}
        self._users: list[Holder | Waiter] = []
        self._counted: set[str] = set()  # the users and their related jobs, since a job counts once with those
        for holder in inventory.holders:
            may_boot = holder.share.size.device_mib or holder.usage.booted_s
            if may_boot and stage_of(holder) != "resting":
                self._count(holder, holder.share)

    def shortage(self, request: Request, share: Share) -> AtLimit | None:
        if not (self._applies and share.size.device_mib) or share.breaks_deadlock:
            return None
        if len(self._users) < _LIMIT or not self._is_one_more(share):
            return None
        names = " and ".join(each.tag.title for each in self._users[:_LIMIT])
        message = f"it may boot a simulator, and at most {_LIMIT} such jobs work at once; it waits for {names}"
        return AtLimit(message, "fewer simulator boots")

    def take(self, request: Request, share: Share) -> None:
        if share.size.device_mib:
            self._count(request.waiter, share)

    def users(self, request: Request, shortage: Shortage) -> list[Holder | Waiter]:
        return self._users

    def _is_one_more(self, share: Share) -> bool:
        """A call without a slot may never end, so it counts only as a part of a job that has one."""
        has_a_slot = share.slots > 0 or not self._with_a_slot.isdisjoint(share.related)
        return has_a_slot and self._counted.isdisjoint(share.related)

    def _count(self, party: Holder | Waiter, share: Share) -> None:
        if self._is_one_more(share) and party.name not in self._counted:
            self._users.append(party)
            self._counted |= {party.name, *self._with_a_slot.intersection(share.related)}
