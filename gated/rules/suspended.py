"""Which jobs must not stay suspended, though it is not their turn: others could wait for them for good."""

from gated.rules.kin import Request
from gated.rules.locks import Locks
from gated.rules.model import Capacity, Holder, Share, Snapshot
from gated.rules.room import Room
from gated.rules.verdict import Blocked, Crowded, Locked, PoolTaken, Reason, Short, ShortOfMemory


def overdue(
    requests: list[Request], reasons: dict[str, Reason], snapshot: Snapshot, capacity: Capacity
) -> list[Holder]:
    """`requests` are in serving order. These jobs go on over the limit."""
    holders = {each.name: each for each in snapshot.holders}
    found: list[Holder] = []
    for index, request in enumerate(requests):
        if not (request.waiter.has_started and isinstance(reasons[request.waiter.name], Blocked)):
            continue
        holder = holders[request.waiter.name]
        # Later waiters can wait, unless they are calls in a running job: that may have the slot which this one needs.
        others = [*requests[:index], *(each for each in requests[index + 1 :] if each.hosts)]
        others = [each for each in others if not each.waiter.has_started]
        is_one_over = found or any(each.standing == "over" for each in snapshot.holders)
        if (
            not capacity.auto
            or _has_other_calls(request, requests, snapshot)
            or any(_needs_its_lock(each, reasons[each.waiter.name], holder) for each in others)
            or (
                not is_one_over
                and any(_needs_its_end(each, reasons[each.waiter.name], snapshot, capacity) for each in others)
            )
        ):
            found.append(holder)
    return found


def _has_other_calls(request: Request, requests: list[Request], snapshot: Snapshot) -> bool:
    """Whether a call is nested in it, or shares a pipe with it."""
    name = request.waiter.name
    is_piped = bool(request.kin - {each.name for each in request.ancestors})
    return is_piped or any(name in each.kin for each in requests) or any(name in e.share.kin for e in snapshot.holders)


def _needs_its_lock(other: Request, reason: Reason, holder: Holder) -> bool:
    held = Locks()
    held.add(holder, holder.locks)
    return isinstance(reason, Locked | PoolTaken) and bool(held.conflicts(other.need.possible_locks))


def _needs_its_end(other: Request, reason: Reason, snapshot: Snapshot, capacity: Capacity) -> bool:
    """Whether suspended jobs would keep it out even if all the others that can end had ended."""
    if not isinstance(reason, Short | ShortOfMemory | Crowded):
        return False
    lasting = [each for each in snapshot.holders if not each.share.slots or each.name in other.kin]
    suspended = [each for each in snapshot.holders if each.is_suspended and each.name not in other.kin]
    fits_without, fits_beside = (
        isinstance(Room(holders, capacity).offer(other), Share) for holders in (lasting, lasting + suspended)
    )
    return fits_without and not fits_beside
