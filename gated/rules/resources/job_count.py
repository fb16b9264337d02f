"""A counting semaphore on jobs: the setting `max_jobs`. Unlike the slots, it also counts the jobs that are idle."""

from gated import text
from gated.lean import Sequence
from gated.rules.holder import Holder
from gated.rules.request import Request
from gated.rules.resources.base import Inventory, Resource
from gated.rules.share import Share
from gated.rules.verdict import AtLimit, Shortage
from gated.rules.waiter import Waiter


class JobCount(Resource):
    def __init__(self, inventory: Inventory) -> None:
        self._limit = inventory.capacity.max_jobs
        self._users: list[Holder | Waiter] = [each for each in inventory.holders if each.share.slots]
        self._count = _count_jobs(inventory.holders)

    def shortage(self, request: Request, share: Share) -> AtLimit | None:
        is_one_more_job = share.slots > 0 and not (request.is_inside_a_slot or share.breaks_deadlock)
        if is_one_more_job and 0 < self._limit <= self._count:
            message = f"the gate runs at most {text.count(self._limit, 'job')} at once (max_jobs)"
            return AtLimit(message, "a running job to end", keeps_its_turn=True)
        return None

    def take(self, request: Request, share: Share) -> None:
        if share.slots:
            self._users.append(request.waiter)
            if not request.is_inside_a_slot:
                self._count += 1

    def users(self, request: Request, shortage: Shortage) -> list[Holder | Waiter]:
        return self._users


def _count_jobs(holders: Sequence[Holder]) -> int:
    """A job counts once together with all its related jobs. A job without a slot does not count."""
    uncounted = {each.name for each in holders if not each.share.slots}
    seen: set[str] = set()
    count = 0
    for job in sorted(holders, key=lambda each: each.tag.started_s):
        if job.name in uncounted:
            continue
        group = {job.name, *job.share.related} - uncounted
        if seen.isdisjoint(group):
            count += 1
        seen |= group
    return count
