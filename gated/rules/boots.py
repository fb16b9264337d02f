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
        self.users: list[Holder | Waiter] = []
        placed = {each.name for each in holders if each.share.slots}
        counted: set[str] = set()  # a job counts once with all its kin
        for holder in holders:
            boots = holder.share.size.device_mib or holder.usage.booted_s
            if boots and stage_of(holder) not in ("slotless", "resting"):
                family = {holder.name, *holder.share.kin} & placed
                if counted.isdisjoint(family):
                    self.users.append(holder)
                counted |= family

    def shortage(self, share: Share, *, is_in_a_place: bool) -> Booting | None:
        """A call inside a job that has had its turn does not wait, since that job may have a deadline."""
        must_wait = self._applies and _boots(share) and not (is_in_a_place or share.unblocks)
        if must_wait and len(self.users) >= MOST_AT_WORK:
            return Booting(tuple(each.tag for each in self.users[:MOST_AT_WORK]))
        return None

    def give(self, waiter: Waiter, share: Share) -> None:
        if _boots(share):
            self.users.append(waiter)


def _boots(share: Share) -> bool:
    return bool(share.slots and share.size.device_mib)
