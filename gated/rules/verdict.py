"""The scheduler's output: one verdict for each waiter, with the reason as a value. `gated.explain` has the words."""

from gated.lean import Literal, Value
from gated.rules.holder import Holder, Tag
from gated.rules.job import Need
from gated.rules.lock_names import key_lock
from gated.rules.share import Share, WhyLong
from gated.rules.waiter import Waiter

ACT = "act"  # This is the summary of any verdict that ends the wait.


class Go(Value):
    """The waiter may claim this share, and start."""

    share: Share


# A resource gives one of the next five reasons when it cannot grant a request.


class ShortOfSlots(Value):
    needed: int
    taken: int
    limit: int
    holders: tuple[Tag, ...] = ()  # the first few holders in its way
    more: int = 0  # how many more there are
    behind: Tag | None = None  # the earlier waiter that has reserved the free slots
    at_the_working_limit: bool = False  # whether twice as many jobs as slots are at work


class ShortOfMemory(Value):
    needed_mib: float
    used_mib: float
    budget_mib: float
    behind: Tag | None = None  # the earlier waiter that has reserved the rest
    holders: tuple[tuple[Tag, float], ...] = ()  # the largest few holders, each with its memory
    learned_as: str = ""  # the waiter's label, if its need comes from earlier runs
    free_mib: float | None = None  # if the budget would do: what is free, less what running jobs have yet to take
    outside: tuple[tuple[str, float], ...] = ()  # in that case: the largest users outside the gate
    idle_devices: tuple[tuple[str, str], ...] = ()  # in that case: the name and id of each idle simulator


class Locked(Value):
    lock: str
    spelt: str  # the lock's name as the waiter gave it
    by: Tag


class PoolTaken(Value):
    pools: tuple[str, ...]
    by: Tag | None = None


class AtLimit(Value):
    """The reason of any other resource. It carries its own words, so a new resource needs no new class."""

    message: str  # a clause for the user, such as "the gate runs at most 8 jobs at once"
    brief: str  # what completes "needs ..." in a narrow column, such as "a licence"; equal ones share a queue
    keeps_its_turn: bool = False  # whether the waiter reserves slots and memory meanwhile


Shortage = ShortOfSlots | ShortOfMemory | Locked | PoolTaken | AtLimit


def locked(need: Need, lock: str, by: Holder | Waiter) -> Locked:
    for key in need.keys:
        if key_lock(key) == lock:
            return Locked(lock, key, by.tag)
    return Locked(lock, lock.partition(":")[2], by.tag)


class WaitsForFleetKey(Value):
    lock: str
    by: Tag | None = None
    fault: str = ""


class Paused(Value):
    """The gate is paused. If `Verdict.pause` is empty, the gate folder was removed and is being restored."""


class Braked(Value):
    """The waiter has its share, but the machine is overloaded."""

    cause: Literal["memory", "cpu", "measuring", "spacing"]
    load: float = 0.0
    max_load: float = 0.0
    cpu_percent: float = 0.0


class WaitsForPipeline(Value):
    """Another call in the waiter's pipeline must start first. The two will then share a slot."""

    call: Tag


class Unresponsive(Value):
    """The waiter has not answered a liveness probe, as after Ctrl-Z or SIGSTOP."""


class Unlisted(Value):
    """The waiter is not in the queue, since something has removed its entries."""


class Skipped(Value):
    """The waiter has `--if-busy skip`, and its lock is busy."""

    busy: Locked


class Replaced(Value):
    """A newer job has `--if-busy replace` for the same lock."""

    by: Tag


class Deadlock(Value):
    """The waiter is part of the job `own`, and waits for `other`, which cannot end before `own` does."""

    own: Tag
    other: Tag
    wait: Shortage


Refusal = Skipped | Replaced | Deadlock
Reason = Go | Shortage | Refusal | WaitsForFleetKey | WaitsForPipeline | Paused | Braked | Unresponsive | Unlisted


def keeps_its_turn(reason: Reason) -> bool:
    """Says whether a waiter with this reason reserves slots and memory, so that later calls cannot starve it.

    A waiter for a lock does not. It may wait for a long time, and the machine should not stand idle meanwhile.
    """
    if isinstance(reason, AtLimit):
        return reason.keeps_its_turn
    return isinstance(reason, ShortOfSlots | ShortOfMemory)


class Verdict(Value):
    reason: Reason
    position: int = 1
    final: bool = False  # whether the waiter must give up
    is_in_front: bool = False  # whether it is among the next to start, so that it should get ready and poll
    poll_s: float = 1.0  # how often it should then look for changes that nobody announces
    pause: str = ""  # who paused the gate and when, if the pause applies to this waiter
    starts_in_s: float = 0.0  # the estimate, if there is one
    fleet: tuple[str, ...] = ()  # the keys that it should hold, or queue for, at etcd
    record_unread: bool = False  # whether the scheduler could not read its record, so that it must decide for itself
    may_be_passed: bool = False  # whether it would still lack slots or memory if all ordinary jobs ended
    why_long: WhyLong = ""

    @property
    def ticketed(self) -> bool:
        """Says whether the waiter should keep a ticket in the Bash script's queue, whose jobs then wait behind it."""
        if self.may_be_passed:
            return False
        if isinstance(self.reason, Shortage):
            return keeps_its_turn(self.reason)
        return not isinstance(self.reason, WaitsForFleetKey | WaitsForPipeline | Unresponsive | Skipped)

    @property
    def summary(self) -> str:
        """Returns the parts of the verdict that change what a waiter does. It is woken only when this changes."""
        if self.final or isinstance(self.reason, Go):
            return ACT
        if isinstance(self.reason, Unresponsive):
            words = ["unresponsive"]
        elif self.ticketed:
            words = ["ticket"]
        else:
            words = ["no-ticket"]
        if isinstance(self.reason, WaitsForPipeline):
            words.append("pipeline")
        if self.fleet:
            words.append(f"fleet {len(self.fleet)}")
        if self.is_in_front:
            words.append(f"{self.poll_s:g}")
        return " ".join(words)
