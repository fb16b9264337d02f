"""Who has each lock, or has it reserved. A path conflicts with the paths above it and inside it.

Likewise a simulator conflicts with its vaguer spellings: see `devices`.
"""

from itertools import islice

from gated.lean import Container, Iterable, Iterator
from gated.rules.devices import EVERY_DEVICE, ID, covering
from gated.rules.model import ANY_LOCK, MEMBER, PATH, Holder, Need, Running, Waiter, member_locks

_MOST_TRIES = 256  # in the search for members. A job has at most 64 pools, and each takes one try if all goes well


class Locks:
    def __init__(self) -> None:
        self._exact: dict[str, list[Holder | Waiter]] = {}
        self._inside: dict[str, list[Holder | Waiter]] = {}

    def add(self, party: Holder | Waiter, locks: Iterable[str]) -> None:
        if isinstance(party, Running | Waiter) and party.job.need.drives_a_device:  # even one that it does not name
            self._inside.setdefault(MEMBER + EVERY_DEVICE, []).append(party)
        self._add(party, locks)

    def reserve_named(self, waiter: Waiter) -> None:
        self._add(waiter, waiter.job.need.named)

    def _add(self, party: Holder | Waiter, locks: Iterable[str]) -> None:
        for lock in locks:
            self._exact.setdefault(lock, []).append(party)
            for above in _above(lock):
                self._inside.setdefault(above, []).append(party)

    def conflicts(self, locks: Iterable[str], kin: Container[str] = ()) -> list[tuple[str, Holder | Waiter]]:
        """Those of `locks` that anyone but `kin` has, each with the first such. Holders come before waiters."""
        found = []
        for lock in locks:
            covering = map(self._exact.get, [*_above(lock), ANY_LOCK])
            for group in [self._exact.get(lock), self._inside.get(lock), *covering]:
                if other := next((each for each in group or () if each.name not in kin), None):
                    found.append((lock, other))
        return sorted(found, key=lambda pair: isinstance(pair[1], Waiter))

    def choose(self, need: Need, kin: Container[str] = ()) -> tuple[str, ...] | None:
        """A free member of each pool.

        Pools may overlap, and one path may name members of several, so a choice may have to be undone. The pool with
        the fewest free members chooses first, and the search is bounded: every decision waits for it.
        """
        free = [self._free_members(need, name, members, kin) for name, members in need.pools]
        order = sorted(range(len(free)), key=lambda pool: len(free[pool]))
        for choice in islice(_distinct([free[pool] for pool in order]), _MOST_TRIES):
            if len(choice) == len(order):
                members = tuple([choice[order.index(pool)] for pool in range(len(free))])
                if not (need.templates and self.conflicts(need.locks_with(members), kin)):
                    return members
        return None

    def _free_members(self, need: Need, pool: str, members: tuple[str, ...], kin: Container[str]) -> list[str]:
        """Those that nobody has, and whose paths nobody has, as far as this pool alone decides the paths."""
        others = [f"{{{name}}}" for name, _ in need.pools if name != pool]
        templates = tuple([each for each in need.templates if not any(other in each for other in others)])
        alone = Need(pools=((pool, members),), templates=templates, caseless=need.caseless)
        return [each for each in members if not self.conflicts(member_locks((each,)) + alone.locks_with((each,)), kin)]

    def reserve(self, waiter: Waiter, need: Need, kin: Container[str]) -> None:
        """A waiter that lacks another lock reserves no pool member. Otherwise a few such could reserve a whole pool."""
        if not need.pools or self.conflicts(need.locks, kin):
            self.add(waiter, need.locks)
        elif members := self.choose(need, kin):
            self.add(waiter, need.locks_with(members) + member_locks(members))
        else:  # no whole set is free, so it reserves one member of each pool that has a free one
            free = ([each for each in member_locks(pool) if not self.conflicts([each], kin)] for _, pool in need.pools)
            self.add(waiter, [*(locks[0] for locks in free if locks), *need.locks])


def _distinct(choices: list[list[str]], chosen: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Each way to take a different item from each list, and each step on the way there."""
    yield chosen
    for item in choices[len(chosen)] if len(chosen) < len(choices) else ():
        if item not in chosen:
            yield from _distinct(choices, (*chosen, item))


def _above(lock: str) -> list[str]:
    if lock.startswith(MEMBER):
        every = [EVERY_DEVICE] if ID in lock else []
        return [MEMBER + each for each in covering(lock.removeprefix(MEMBER)) + every]
    if not lock.startswith(PATH):
        return []
    names = lock.removeprefix(PATH).rstrip("/").split("/")[1:]
    return [f"{PATH}/{'/'.join(names[:depth])}" for depth in range(len(names))]
