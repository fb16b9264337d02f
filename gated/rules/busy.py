"""--if-busy. A job's rivals named a lock that it names, and hold or await it. Its own kin are none."""

from gated.rules.model import Holder, Job, KeyOwner, Running, Snapshot, Waiter
from gated.rules.room import Request, locked
from gated.rules.verdict import Replaced, Skipped


def shared_lock(job: Job, other: Holder | Waiter) -> str:
    if isinstance(other, Waiter):
        theirs = set(other.job.need.named)
    elif isinstance(other, Running):
        theirs = set(other.job.need.named).intersection(other.locks)
    else:
        theirs = set(other.locks if isinstance(other, KeyOwner) else ())
    return next((lock for lock in job.need.named if lock in theirs), "")


def skipped(requests: list[Request], snapshot: Snapshot) -> dict[str, Skipped]:
    """By name. Of several that come together, the first runs."""
    found: dict[str, Skipped] = {}
    skippers = [each for each in requests if each.need.if_busy == "skip"]
    for request in sorted(skippers, key=lambda each: each.waiter.job.arrived_s):
        job = request.waiter.job
        earlier = [each for each in snapshot.line if each.job.arrived_s < job.arrived_s and each.name not in found]
        others: list[Holder | Waiter] = [*snapshot.holders, *earlier]
        for other in others:
            if other.name not in request.kin and (lock := shared_lock(job, other)):
                found[job.name] = Skipped(locked(job.need, lock, other))
                break
    return found


def replaced(requests: list[Request], snapshot: Snapshot) -> dict[str, Replaced]:
    """The holders and waiters that must stop, by name. Of several that come together, the last runs."""
    running = [each for each in snapshot.holders if isinstance(each, Running)]
    others: list[Running | Waiter] = [*running, *snapshot.line]
    newer: list[tuple[Running | Waiter, set[str]]] = [(each, set(each.share.kin)) for each in running]
    newer += [(each.waiter, each.kin) for each in requests]
    return {
        other.name: Replaced(each.tag)
        for each, kin in newer
        if each.job.need.if_busy == "replace"
        for other in others
        if other.job.arrived_s < each.job.arrived_s and other.name not in kin and shared_lock(each.job, other)
    }
