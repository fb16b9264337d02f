"""What a waiter is told. Reasons are values: `gated.explain` has the words."""

from gated.lean import Literal, Value
from gated.rules.model import Holder, Need, Share, Tag, Waiter, WhyLong, key_lock

ACT = "act"  # the summary of a verdict that ends the wait


class Go(Value):
    share: Share


class Short(Value):
    """It is short of slots."""

    needed: int
    taken: int
    limit: int
    holders: tuple[Tag, ...] = ()  # the first few
    more: int = 0
    behind: Tag | None = None  # the waiter that has the rest reserved
    is_full: bool = False  # it lacks no slot, but twice as many jobs as slots work, or have a place reserved


class ShortOfMemory(Value):
    needed_mib: float
    used_mib: float
    budget_mib: float
    behind: Tag | None = None  # the waiter that needs the rest
    holders: tuple[tuple[Tag, float], ...] = ()  # the largest few, each with its memory
    learned_as: str = ""  # the waiter's label, if what it needs comes from earlier runs
    free_mib: float | None = None  # if the budget would do: what is free, less what the running jobs have yet to take
    outside: tuple[tuple[str, float], ...] = ()  # then, the largest users outside the gate
    idle_devices: tuple[tuple[str, str], ...] = ()  # and the name and id of each booted simulator that no job has


class Crowded(Value):
    max_jobs: int


class Booting(Value):
    """It may boot a simulator, and enough such jobs are at work."""

    holders: tuple[Tag, ...] = ()


class Locked(Value):
    lock: str
    spelt: str  # its name, as the waiter gave it
    by: Tag


def locked(need: Need, lock: str, by: Holder | Waiter) -> Locked:
    return Locked(lock, next((key for key in need.keys if key_lock(key) == lock), lock.partition(":")[2]), by.tag)


class PoolTaken(Value):
    pools: tuple[str, ...]
    by: Tag | None = None


Blocked = Short | ShortOfMemory | Crowded | Booting | Locked | PoolTaken


class Remote(Value):
    """It lacks a fleet key."""

    lock: str
    by: Tag | None = None
    fault: str = ""


class Paused(Value):
    """`Verdict.pause` says who paused the gate. If it is empty, the gate folder was removed and is being restored."""


class Braked(Value):
    cause: Literal["memory", "cpu", "measuring", "spacing"]
    load: float = 0.0
    max_load: float = 0.0
    cpu_percent: float = 0.0


class Follows(Value):
    """It starts in the slot of an earlier call in its pipeline."""

    stage: Tag


class Away(Value):
    """The waiter does not answer, as after Ctrl-Z or SIGSTOP."""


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


class Verdict(Value):
    reason: Reason
    position: int = 1
    final: bool = False  # it will not run
    is_in_front: bool = False  # it is among the first few that wait for this thing, so it also gets ready to start
    poll_s: float = 1.0  # how often a front waiter checks for changes that nobody announces
    pause: str = ""  # who paused the gate and when, if the pause holds this waiter
    starts_in_s: float = 0.0  # if there is an estimate
    fleet: tuple[str, ...] = ()  # the keys that it should hold, or stand in line for, at etcd
    record_unread: bool = False  # whoever decided could not read it, so the waiter must decide for itself
    may_be_passed: bool = False  # jobs that may never end are enough to keep it out
    why_long: WhyLong = ""

    @property
    def ticketed(self) -> bool:
        """Whether Bash gates should wait behind this job."""
        reserves_no_slot = isinstance(self.reason, Locked | PoolTaken | Booting | Remote | Follows | Away | Skipped)
        return not (self.may_be_passed or reserves_no_slot)

    @property
    def summary(self) -> str:
        """The parts of the verdict that change what a waiter does. It is woken only when this changes."""
        if self.final or isinstance(self.reason, Go):
            return ACT
        words = ["ticket" if self.ticketed else "aside"]
        if isinstance(self.reason, Away):
            words = ["away"]
        if isinstance(self.reason, Follows):
            words.append("follows")
        if self.fleet:
            words.append(f"fleet {len(self.fleet)}")
        if self.is_in_front:
            words.append(f"{self.poll_s:g}")
        return " ".join(words)
