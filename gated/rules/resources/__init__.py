"""The resources that a job needs, as one all-or-nothing allocator.

To add a resource, write a subclass of `base.Resource` in a file of its own, and list it in `KINDS`. `job_count` is the
smallest example.
"""

from gated.rules.holder import Holder, Running
from gated.rules.request import Request, request_of_a_claim
from gated.rules.resources.base import Inventory, Resource
from gated.rules.resources.boots import Boots
from gated.rules.resources.job_count import JobCount
from gated.rules.resources.locks import Locks
from gated.rules.resources.memory import Memory
from gated.rules.resources.slots import Slots
from gated.rules.share import Share
from gated.rules.verdict import Paused, Shortage
from gated.rules.waiter import Waiter

# The locks are asked first, and then these. The first that falls short gives the waiter's reason, which decides what it
# reserves. So put a resource first if its waiters should not keep the free slots from others.
KINDS: tuple[type[Resource], ...] = (Slots, JobCount, Memory, Boots)


class Resources:
    """What the holders leave free. `take` and `reserve` then keep things from the waiters behind."""

    def __init__(self, inventory: Inventory) -> None:
        self._holders = inventory.holders
        self.locks = Locks(inventory)
        self._all = [self.locks, *(kind(inventory) for kind in KINDS)]
        self._short: dict[str, Resource] = {}  # by a request's name: the resource that last fell short for it

    def offer(self, request: Request) -> Share | Shortage:
        """Returns what the request could have now, or why it cannot. Nothing is taken yet."""
        share = request.draft_share()
        for resource in self._all:
            share = resource.choose(request, share)
            if shortage := resource.shortage(request, share):
                self._short[request.name] = resource
                return shortage
        return share

    def take(self, request: Request, share: Share) -> None:
        for resource in self._all:
            resource.take(request, share)

    def reserve(self, request: Request, reason: Shortage | Paused) -> None:
        for resource in self._all:
            resource.reserve(request, reason)

    def users(self, request: Request, shortage: Shortage) -> list[Holder | Waiter]:
        """Returns whom the request waits for, after `offer` has returned this shortage for it."""
        return self._short[request.name].users(request, shortage)

    def confirm(self, claimer: Running) -> bool:
        """Validates a claim against an inventory of all the other holders.

        A claim is visible before it is validated. So in a race between two claims, at least one sees the other and
        rolls back.
        """
        request = request_of_a_claim(claimer, self._holders)
        return all(resource.confirm(request, claimer) for resource in self._all)
