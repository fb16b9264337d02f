"""A hierarchical lock table: who has each lock, or has reserved it.

A path conflicts with the paths above it and inside it. In the same way, a simulator conflicts with the vaguer names
that may mean it, which `devices` lists.
"""

from gated.lean import Container, Iterable
from gated.rules.devices import EVERY_DEVICE, ID, covering
from gated.rules.holder import Holder, Running
from gated.rules.lock_names import ANY_LOCK, MEMBER, PATH
from gated.rules.waiter import Waiter


class LockTable:
    def __init__(self) -> None:
        self._exact: dict[str, list[Holder | Waiter]] = {}
        self._inside: dict[str, list[Holder | Waiter]] = {}  # the intention locks: who has a lock below this one

    def add(self, party: Holder | Waiter, locks: Iterable[str]) -> None:
        """A job that may use a simulator without naming it also conflicts with a lock on every simulator."""
        if isinstance(party, Running | Waiter) and party.job.need.drives_a_device:
            self._inside.setdefault(MEMBER + EVERY_DEVICE, []).append(party)
        self.add_exactly(party, locks)

    def add_exactly(self, party: Holder | Waiter, locks: Iterable[str]) -> None:
        for lock in locks:
            self._exact.setdefault(lock, []).append(party)
            for parent in _parents(lock):
                self._inside.setdefault(parent, []).append(party)

    def conflicts(self, locks: Iterable[str], related: Container[str] = ()) -> list[tuple[str, Holder | Waiter]]:
        """Returns each of `locks` that an unrelated party has, with the first such party, holders first."""
        found = []
        for lock in locks:
            groups = [self._exact.get(lock, ()), self._inside.get(lock, ())]
            groups += [self._exact.get(each, ()) for each in (*_parents(lock), ANY_LOCK)]
            for group in groups:
                for party in group:
                    if party.name not in related:
                        found.append((lock, party))
                        break
        return sorted(found, key=lambda pair: isinstance(pair[1], Waiter))


def _parents(lock: str) -> list[str]:
    """Returns the locks that cover this one."""
    if lock.startswith(MEMBER):
        names = covering(lock.removeprefix(MEMBER))
        if ID in lock:
            names.append(EVERY_DEVICE)
        return [MEMBER + name for name in names]
    if lock.startswith(PATH):
        folders = lock.removeprefix(PATH).rstrip("/").split("/")[1:]
        return [f"{PATH}/{'/'.join(folders[:depth])}" for depth in range(len(folders))]
    return []
