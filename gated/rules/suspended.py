"""Some jobs must not stay suspended, though it is not their turn. Otherwise others could wait for them for good.

A suspended job goes on over the limit in these cases:

- An earlier waiter, or a call in a running job, needs one of its locks.
- The suspended jobs together keep such a waiter or call out. Then one goes on, unless another is over the limit.
- The job has a nested call, or is in a pipeline.
- `slots` is no longer `auto`. With a fixed number of slots, nothing is suspended.
"""

from gated.rules.kin import Request
from gated.rules.locks import Locks
from gated.rules.model import Capacity, Holder, Share, Snapshot
from gated.rules.room import Room
from gated.rules.verdict import Blocked, Braked, Crowded, Locked, PoolTaken, Reason, Short, ShortOfMemory


def must_go_on(
    requests: list[Request], reasons: dict[str, Reason], snapshot: Snapshot, capacity: Capacity
) -> list[Holder]:
    """The suspended jobs that go on over the limit. `requests` are in serving order."""
    holders = {each.name: each for each in snapshot.holders}
    is_one_over = any(each.standing == "over" for each in snapshot.holders)
    found: list[Holder] = []
    for index, request in enumerate(requests):
        if not (request.waiter.has_started and isinstance(reasons[request.waiter.name], Blocked | Braked)):
            continue
        holder = holders[request.waiter.name]
        # A later waiter can simply wait, unless it is a call in a running job. That job may never free its slot.
        earlier, later_calls = requests[:index], [each for each in requests[index + 1 :] if each.running_kin]
        waits = [(each, reasons[each.waiter.name]) for each in earlier + later_calls if not each.waiter.has_started]
        is_its_lock_needed = any(_needs_its_lock(other, reason, holder) for other, reason in waits)
        # To make room, one job at a time goes over the limit. Its end may be enough.
        is_its_end_needed = not is_one_over and any(
            _is_kept_out_by_the_suspended(other, reason, snapshot, capacity) for other, reason in waits
        )
        if (
            is_its_lock_needed
            or is_its_end_needed
            or _has_other_calls(request, requests, snapshot)
            or not capacity.auto
        ):
            found.append(holder)
            is_one_over = True
    return found


def _has_other_calls(request: Request, requests: list[Request], snapshot: Snapshot) -> bool:
    """Whether a call is nested in the job, or shares a pipe with it."""
    name = request.waiter.name
    is_in_a_pipeline = bool(request.kin - {each.name for each in request.ancestors})
    has_a_waiting_call = any(name in each.kin for each in requests)
    has_a_running_call = any(name in each.share.kin for each in snapshot.holders)
    return is_in_a_pipeline or has_a_waiting_call or has_a_running_call


def _needs_its_lock(other: Request, reason: Reason, holder: Holder) -> bool:
    held = Locks()
    held.add(holder, holder.locks)
    return isinstance(reason, Locked | PoolTaken) and bool(held.conflicts(other.need.possible_locks))


def _is_kept_out_by_the_suspended(other: Request, reason: Reason, snapshot: Snapshot, capacity: Capacity) -> bool:
    """Whether suspended jobs would keep `other` out even after all the running builds had ended."""
    if not isinstance(reason, Short | ShortOfMemory | Crowded):
        return False
    lasting = [each for each in snapshot.holders if not each.share.slots or each.name in other.kin]
    suspended = [each for each in snapshot.holders if each.is_suspended and each.name not in other.kin]
    fits_without, fits_beside = (
        isinstance(Room(holders, capacity).offer(other), Share) for holders in (lasting, lasting + suspended)
    )
    return fits_without and not fits_beside
