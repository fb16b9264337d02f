"""Reentrant locks on keys, paths and simulators, and one member of each pool. A job takes all of its locks at once."""

from itertools import islice

from gated.lean import Iterator, replace
from gated.rules.holder import Holder, Running
from gated.rules.job import Need
from gated.rules.lock_names import member_locks
from gated.rules.lock_table import LockTable
from gated.rules.request import Request
from gated.rules.resources.base import Inventory, Resource
from gated.rules.share import Share
from gated.rules.verdict import Locked, Paused, PoolTaken, Shortage, locked
from gated.rules.waiter import Waiter

_MOST_TRIES = 256  # This bounds the search for members. A job has at most 64 pools, and each usually takes one try.


class Locks(Resource):
    def __init__(self, inventory: Inventory) -> None:
        self._table = LockTable()
        for holder in inventory.holders:
            self._table.add(holder, holder.locks)

    def choose(self, request: Request, share: Share) -> Share:
        """If some pool has no free member, the share stays without members, and `shortage` says so."""
        need = request.need
        if not need.pools or self._table.conflicts(need.locks, request.related):
            return share
        members = choose_members(need, self._table, request.related)
        if members is None:
            return share
        size = request.size_with(members) if request.size_with else share.size
        return replace(share, members=members, locks=need.locks_with(members), size=size)

    def shortage(self, request: Request, share: Share) -> Locked | PoolTaken | None:
        need = request.need
        if conflicts := self._table.conflicts(need.locks, request.related):
            lock, user = conflicts[0]
            return locked(need, lock, user)
        if need.pools and not share.members:
            # Waiters come last among the conflicts. So if one has reserved a member, the reason names that waiter.
            conflicts = self._table.conflicts(need.possible_locks, request.related)
            last_user = conflicts[-1][1].tag if conflicts else None
            return PoolTaken(tuple(dict(need.pools)), last_user)
        return None

    def take(self, request: Request, share: Share) -> None:
        self._table.add(request.waiter, share.locks + member_locks(share.members))

    def reserve(self, request: Request, reason: Shortage | Paused) -> None:
        """A waiter that lacks another lock reserves no pool member. Otherwise a few such could reserve a whole pool."""
        need, related = request.need, request.related
        if not need.pools or self._table.conflicts(need.locks, related):
            self._table.add(request.waiter, need.locks)
        elif members := choose_members(need, self._table, related):
            self._table.add(request.waiter, need.locks_with(members) + member_locks(members))
        else:  # No whole set is free, so it reserves one member of each pool that has a free one.
            locks = []
            for _, pool in need.pools:
                free = [each for each in member_locks(pool) if not self._table.conflicts([each], related)]
                locks += free[:1]
            self._table.add(request.waiter, [*locks, *need.locks])

    def reserve_named(self, request: Request) -> None:
        """Reserves only the locks that the user has named, and none that the gate takes by itself."""
        self._table.add_exactly(request.waiter, request.need.named)

    def users(self, request: Request, shortage: Shortage) -> list[Holder | Waiter]:
        locks = request.need.locks if isinstance(shortage, Locked) else request.need.possible_locks
        return [user for _, user in self._table.conflicts(locks, request.related)]

    def confirm(self, request: Request, claimer: Running) -> bool:
        """The keys that the claimer has borrowed must still belong to its related jobs."""
        borrowed = claimer.share.borrowed_keys
        still_lent = {lock for lock, user in self._table.conflicts(borrowed) if user.name in request.related}
        return still_lent == set(borrowed) and not self._table.conflicts(claimer.locks, request.related)


def choose_members(need: Need, table: LockTable, related: set[str]) -> tuple[str, ...] | None:
    """Returns a free member of each pool, by a backtracking search. None means that there is no such set.

    Pools may overlap, and one path may name members of several. The pool with the fewest free members chooses first.
    """
    free = [_free_members(need, name, members, table, related) for name, members in need.pools]
    order = sorted(range(len(free)), key=lambda pool: len(free[pool]))
    for choice in islice(_distinct_choices([free[pool] for pool in order]), _MOST_TRIES):
        if len(choice) < len(order):
            continue
        members = tuple([choice[order.index(pool)] for pool in range(len(free))])
        if not (need.templates and table.conflicts(need.locks_with(members), related)):
            return members
    return None


def _free_members(need: Need, pool: str, members: tuple[str, ...], table: LockTable, related: set[str]) -> list[str]:
    """Returns the members that nobody has, and whose paths nobody has, as far as this pool alone decides the paths."""
    other_pools = [f"{{{name}}}" for name, _ in need.pools if name != pool]
    templates = []
    for template in need.templates:
        if not any(other in template for other in other_pools):
            templates.append(template)
    alone = Need(pools=((pool, members),), templates=tuple(templates), caseless=need.caseless)
    free = []
    for member in members:
        if not table.conflicts(member_locks((member,)) + alone.locks_with((member,)), related):
            free.append(member)
    return free


def _distinct_choices(lists: list[list[str]], chosen: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Yields each way to take a different item from each list. Partial ways are yielded too, to be counted."""
    yield chosen
    if len(chosen) < len(lists):
        for item in lists[len(chosen)]:
            if item not in chosen:
                yield from _distinct_choices(lists, (*chosen, item))
