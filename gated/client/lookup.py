"""An early check for a mistyped command, which must not refuse a program that another job is still building."""

from gated import host, launch
from gated.folders.gate import Gate
from gated.folders.scan import Scan
from gated.rules.holder import Holder
from gated.rules.job import Job
from gated.rules.lock_names import PATH
from gated.rules.lock_table import LockTable
from gated.rules.waiter import Waiter


def may_be_in_the_making(program: str, job: Job, gate: Gate) -> bool:
    """Says whether a job that has one of this call's locks, or is in the queue for it, could be building the program.

    A path's lock explains what is missing inside it. A key says nothing of where its holder writes, so it explains any
    program that is given by path.
    """
    snapshot = Scan(gate).snapshot
    path_locks = [PATH + host.real_path(path) for path in launch.candidate_paths(program)]
    others: list[Holder | Waiter] = [*snapshot.holders, *snapshot.queue]
    for other in others:
        theirs = other.locks if isinstance(other, Holder) else other.job.need.locks
        taken = LockTable()
        taken.add(other, theirs)
        shared = [lock for lock, _ in taken.conflicts(job.need.locks)]
        taken.add(other, shared)
        if shared and taken.conflicts(path_locks):
            return True
        if "/" in program and not all(lock.startswith(PATH) for lock in shared):
            return True
    return False
