"""Who has each lock, or has it reserved. A path conflicts with the paths above it and inside it.

Likewise a simulator of one runtime is inside its bare name, which may mean any runtime.
"""

from gated.lean import Container, Iterable
from gated.rules.model import ANY_LOCK, MEMBER, PATH, Holder, Need, Waiter, member_locks

RUNTIME = ",os="  # between a simulator's name and its version


class Locks:
    def __init__(self) -> None:
        self._exact: dict[str, list[Holder | Waiter]] = {}
        self._inside: dict[str, list[Holder | Waiter]] = {}

    def add(self, party: Holder | Waiter, locks: Iterable[str]) -> None:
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

    def choose(self, need: Need, kin: Container[str] = (), chosen: tuple[str, ...] = ()) -> tuple[str, ...] | None:
        """A free member of each pool. Pools may overlap, so a first choice may have to be undone."""
        if len(chosen) == len(need.pools):
            return None if need.templates and self.conflicts(need.locks_with(chosen), kin) else chosen
        for member in need.pools[len(chosen)][1]:
            free = member not in chosen and not self.conflicts(member_locks((member,)), kin)
            if free and (members := self.choose(need, kin, (*chosen, member))):
                return members
        return None

    def reserve(self, waiter: Waiter, need: Need, kin: Container[str]) -> None:
        """No pool member while it waits for another lock, or a few jobs behind one key would empty the pool."""
        members = self.choose(need, kin) if need.pools and not self.conflicts(need.locks, kin) else ()
        if members is None:
            free = ([each for each in member_locks(pool) if not self.conflicts([each], kin)] for _, pool in need.pools)
            self.add(waiter, [lock for locks in free for lock in locks[:1]])
        self.add(waiter, need.locks_with(members) + member_locks(members) if members else need.locks)


def _above(lock: str) -> list[str]:
    if not lock.startswith(PATH):
        return [lock.partition(RUNTIME)[0]] if lock.startswith(MEMBER) and RUNTIME in lock else []
    parts = lock.rstrip("/").split("/")
    return ["/".join(parts[:depth]) + "/" * (depth == 1) for depth in range(1, len(parts))]
