"""What a waiter is told. Reasons are values: `gated.explain` has the words."""

from gated.lean import Literal, Value
from gated.rules.model import Holder, Need, Share, Tag, Waiter, key_lock

ACT = "act"  # the gist of a verdict that ends the wait


class Go(Value):
    share: Share


class Short(Value):
    """Of slots."""

    needed: int
    taken: int
    limit: int
    holders: tuple[Tag, ...] = ()  # the first few
    more: int = 0
    behind: Tag | None = None  # the waiter that has the rest reserved


class ShortOfMemory(Value):
    needed_mib: float
    used_mib: float
    budget_mib: float
    behind: Tag | None = None  # the waiter that needs the rest
    holders: tuple[tuple[Tag, float], ...] = ()  # the largest few, each with its memory
    learned_as: str = ""  # the waiter's label, if what it needs comes from earlier runs


class Crowded(Value):
    max_jobs: int


class Locked(Value):
    lock: str
    spelt: str  # its name, as the waiter gave it
    by: Tag


def locked(need: Need, lock: str, by: Holder | Waiter) -> Locked:
    return Locked(lock, next((key for key in need.keys if key_lock(key) == lock), lock.partition(":")[2]), by.tag)


class PoolTaken(Value):
    pools: tuple[str, ...]
    by: Tag | None = None


Blocked = Short | ShortOfMemory | Crowded | Locked | PoolTaken


class Remote(Value):
    """It lacks a fleet key."""

    lock: str
    by: Tag | None = None
    fault: str = ""


class Paused(Value):
    """The verdict says by whom. If by nobody, the gate folder is settling."""


class Braked(Value):
    cause: Literal["memory", "cpu", "measuring", "spacing"]
    load: float = 0.0
    max_load: float = 0.0
    cpu_percent: float = 0.0


class Follows(Value):
    """It starts in the slot of an earlier call in its pipeline."""

    mate: Tag


class Away(Value):
    """It is suspended."""


class Unlisted(Value):
    """It is not in the line, as when a cleaner has taken its entries."""


class Skipped(Value):
    busy: Locked


class Replaced(Value):
    by: Tag


class Cycle(Value):
    """It waits for `other`, which cannot end before `own`, the job that this call is part of."""

    own: Tag
    other: Tag
    wait: Blocked


Reason = Go | Blocked | Remote | Paused | Braked | Follows | Away | Unlisted | Skipped | Replaced | Cycle


# What the history calls them.
CAUSES: dict[type, str] = {
    Short: "a slot",
    Crowded: "a slot",
    Follows: "its pipeline",
    ShortOfMemory: "memory",
    Locked: "a lock",
    PoolTaken: "a lock",
    Remote: "a lock",
    Paused: "a pause",
    Braked: "the brake",
}


class Verdict(Value):
    reason: Reason
    position: int = 1
    final: bool = False  # it will not run
    near: bool = False  # it is among the first few that wait for this, so it gets ready to start and keeps watch
    poll_s: float = 1.0  # how often to look for what nobody tells
    pause: str = ""  # if that holds it too
    starts_in_s: float = 0.0  # if there is an estimate
    fleet: tuple[str, ...] = ()  # the keys that it should hold, or stand in line for, at etcd
    record_unread: bool = False  # whoever decided could not read it, so the waiter must decide for itself
    aside: bool = False  # only jobs without a slot keep it out, so others may pass it

    @property
    def ticketed(self) -> bool:
        """Whether Bash gates should wait behind this job."""
        return not (self.aside or isinstance(self.reason, Locked | PoolTaken | Remote | Follows | Away | Skipped))

    @property
    def gist(self) -> str:
        """All that makes a waiter act. It is woken only when this changes."""
        if self.final or isinstance(self.reason, Go):
            return ACT
        kind = "away" if isinstance(self.reason, Away) else "ticket" if self.ticketed else "aside"
        kind += " mate" * isinstance(self.reason, Follows) + f" fleet {len(self.fleet)}" * bool(self.fleet)
        return f"{kind} {self.poll_s:g}" if self.near else kind
