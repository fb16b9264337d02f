"""The interface of a resource."""

from gated.lean import Container, Sequence, Value
from gated.rules.holder import Holder, Running
from gated.rules.request import Request
from gated.rules.share import Share
from gated.rules.snapshot import Capacity
from gated.rules.verdict import Paused, Shortage
from gated.rules.waiter import Waiter


class FreeMemory(Value):
    mib: float  # what the machine has free now
    booted: int = 0  # how many simulators are up


class Inventory(Value):
    """What every resource starts from."""

    holders: Sequence[Holder]
    capacity: Capacity
    free: FreeMemory | None = None  # None if it cannot be read, and for the validation of a claim
    jobs_with_a_waiter: Container[str] = ()  # the names of the holders that have a related call in the queue


class Resource:
    """One thing that jobs compete for. A new instance is made for each pass, so it keeps no state between passes.

    A subclass counts the holders in `__init__`, and implements `shortage`, `take` and `users`. It must admit two kinds
    of request, which would otherwise wait for their own job:

    - one that `is_inside_a_slot` of a job that uses this resource already;
    - one whose share `breaks_deadlock`.

    A job with no slots may never end, so most resources do not count it. Only a holder that is `Running` has a `job`.
    """

    def __init__(self, inventory: Inventory) -> None:
        raise NotImplementedError

    def choose(self, request: Request, share: Share) -> Share:
        """Picks specific units for the request, such as a pool's member. Nothing is taken yet."""
        return share

    def shortage(self, request: Request, share: Share) -> Shortage | None:
        """Returns why the share does not fit, or None if it does. `AtLimit` suits most resources."""
        raise NotImplementedError

    def take(self, request: Request, share: Share) -> None:
        """Counts a share that every resource has granted."""
        raise NotImplementedError

    def reserve(self, request: Request, reason: Shortage | Paused) -> None:
        """Keeps units for a waiter that cannot start, whichever resource has refused it. By default, none are kept."""

    def users(self, request: Request, shortage: Shortage) -> list[Holder | Waiter]:
        """Returns whom a refused request waits for: holders, and waiters that have taken or reserved units."""
        raise NotImplementedError

    def confirm(self, request: Request, claimer: Running) -> bool:
        """Says whether a claimed share still fits beside all the other holders."""
        return not self.shortage(request, claimer.share)
