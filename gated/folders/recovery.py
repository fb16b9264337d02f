"""Lock recovery. It frees the locks of dead jobs, once nobody is writing where they wrote."""

import time

from gated import host
from gated.folders import evidence, files, keys, records
from gated.folders.gate import Gate
from gated.folders.scan import Scan
from gated.host import writers
from gated.lean import Iterable
from gated.rules.holder import OrphanedLocks
from gated.rules.job import is_sandboxed
from gated.rules.liveness import UNNAMED_S
from gated.rules.share import Share

UNSEEN = "a sandbox hides who is writing there (check from outside it)"


def writer(gate: Gate, paths: list[str], since: float, pid_namespace: str) -> str:
    """Describes a process that started after the start time `since` and has a file open under `paths`, or returns "".

    The answer is UNSEEN if what a job of `pid_namespace` left running can't be seen from here.
    """
    if not paths:
        return ""
    ended_with_it = is_sandboxed(pid_namespace) and not gate.has_daemon()  # a pid namespace ends with its first process
    if not (host.oversees(pid_namespace) or ended_with_it):
        return UNSEEN
    prefixes = tuple(path.rstrip("/") + "/" for path in paths)
    waiters = {each.job.pid for each in Scan(gate).snapshot.queue if each.job.pid_namespace == host.pid_namespace()}
    found = writers.find(lambda path: (host.real_path(path) + "/").startswith(prefixes), since, waiters)
    return UNSEEN if found is None and not ended_with_it else found or ""


def free_paths(gate: Gate, orphaned_locks: OrphanedLocks) -> bool:
    """Frees a dead job's paths and pool members, or else notes who is writing. Anyone who can see may do this."""
    found = writer(gate, orphaned_locks.share.paths, orphaned_locks.claim.start_time, orphaned_locks.job.pid_namespace)
    if found == UNSEEN and (orphaned_locks.tag.writer or gate.has_daemon()):
        return False  # someone who can see has said more, or soon will
    if not found:
        forget_paths(gate, orphaned_locks)
    elif found != orphaned_locks.tag.writer and records.read_held(gate, orphaned_locks.name) == orphaned_locks:
        records.write_held(gate, records.remains_of(orphaned_locks, orphaned_locks.share, found))
    return not found


def forget_paths(gate: Gate, orphaned_locks: OrphanedLocks) -> None:
    if not own_locks(orphaned_locks):
        files.unlink(f"{gate.held}/{orphaned_locks.name}")
    elif orphaned_locks.locks:
        records.write_held(gate, records.remains_of(orphaned_locks, Share(0)))


def own_locks(orphaned_locks: OrphanedLocks) -> list[str]:
    """Returns the key locks that a dead job left.

    One with no owner counts: the job died before it could write its name.
    """
    found = []
    for path in keys.paths_of(orphaned_locks.job):
        with keys.Lock(path) as lock:
            if lock.job_name == orphaned_locks.name or lock.is_blank():
                found.append(path)
    return found


def free_all(gate: Gate, orphaned_locks: OrphanedLocks) -> bool:
    """Frees its keys too. That is for the daemon, `gatectl recover` and the job's own guardian: never a waiter."""
    if not free_paths(gate, orphaned_locks):
        return False
    for path in own_locks(orphaned_locks):
        with keys.Lock(path) as lock:
            if lock.job_name == orphaned_locks.name or (
                lock.is_blank() and abs(time.time() - lock.made_at) > UNNAMED_S
            ):
                lock.discard()
    forget_paths(gate, records.remains_of(orphaned_locks, Share(0)))
    return True


def recover(gate: Gate, dead: Iterable[OrphanedLocks], lock_dirs: Iterable[str]) -> list[str]:
    """Runs one round of the daemon's recovery. Returns what it freed, for the log."""
    freed = [
        f"the locks of job {each.job.id}"
        for each in dead
        if free_all(gate, each) and files.age_s(f"{gate.held}/{each.name}") is None
    ]
    # Then the locks that outlived their record, as they do a reboot.
    for path in (path for lock_dir in lock_dirs for path in keys.listing(lock_dir)):
        with keys.Lock(path) as lock:
            life, job = evidence.life_of_lock(gate, lock) if lock.job_name else ("unknown", None)
            if life != "dead" or (job and writer(gate, job.share.paths, job.claim.start_time, job.job.pid_namespace)):
                continue
            if gate.check() or gate.is_settling():  # a cleaner may have taken its record, which the daemon puts back
                break
            if lock.discard():
                freed.append(f"the key {lock.key}")
    return freed
