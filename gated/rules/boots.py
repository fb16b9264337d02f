"""With `quick`, at most two jobs that boot simulators work at once, however many slots there are.

A boot starts hundreds of processes outside its job, which neither the slots nor a lower priority hold back.
"""

from gated.lean import Sequence
from gated.rules.model import Capacity, Holder, Share, Waiter
from gated.rules.stages import stage_of
from gated.rules.verdict import Booting

MOST_AT_WORK = 2


class Boots:
    def __init__(self, holders: Sequence[Holder], capacity: Capacity) -> None:
        self._applies = capacity.quick_s > 0
        self._placed = {each.name for each in holders if each.share.slots}
        self._counted: set[str] = set()  # the names of the users and of their kin, since a job counts once with those
        self.users: list[Holder | Waiter] = []
        for holder in holders:
            if (holder.share.size.device_mib or holder.usage.booted_s) and stage_of(holder) != "resting":
                self._count(holder, holder.share)

    def _is_one_more(self, share: Share) -> bool:
        """A call without a slot counts only as a part of a job that has one, since it may never end."""
        is_in_a_place = share.slots > 0 or not self._placed.isdisjoint(share.kin)
        return is_in_a_place and self._counted.isdisjoint(share.kin)

    def _count(self, party: Holder | Waiter, share: Share) -> None:
        if self._is_one_more(share) and party.name not in self._counted:
            self.users.append(party)
            self._counted |= {party.name, *self._placed.intersection(share.kin)}

    def shortage(self, share: Share) -> Booting | None:
        is_bound = self._applies and share.size.device_mib and self._is_one_more(share) and not share.unblocks
        if is_bound and len(self.users) >= MOST_AT_WORK:
            return Booting(tuple(each.tag for each in self.users[:MOST_AT_WORK]))
        return None

    def give(self, waiter: Waiter, share: Share) -> None:
        if share.size.device_mib:
            self._count(waiter, share)
