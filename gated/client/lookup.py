"""Tells a mistyped command from one that another job is still building."""

from gated import host, launch
from gated.folders.gate import Gate
from gated.folders.scan import Scan
from gated.rules.locks import Locks
from gated.rules.model import PATH, Holder, Job, Waiter


def may_be_in_the_making(program: str, job: Job, gate: Gate) -> bool:
    """Whether a job that has one of this call's locks, or is in line for it, could be building the program.

    A path's lock explains what is missing inside it. A key says nothing of where its holder writes, so it explains any
    program that is given by path.
    """
    snapshot = Scan(gate).snapshot
    places = [PATH + host.real_path(path) for path in launch.places(program)]
    others: list[Holder | Waiter] = [*snapshot.holders, *snapshot.line]
    for other in others:
        theirs = other.locks if isinstance(other, Holder) else other.job.need.locks
        taken = Locks()
        taken.add(other, theirs)
        shared = [lock for lock, _ in taken.conflicts(job.need.locks)]
        taken.add(other, shared)
        if shared and taken.conflicts(places):
            return True
        if "/" in program and not all(lock.startswith(PATH) for lock in shared):
            return True
    return False
