"""Frees the locks of dead jobs, once nobody is writing where they wrote."""

from __future__ import annotations

import time

from gated import host, text
from gated.folders import files, keys, records
from gated.folders.gate import Gate
from gated.folders.survey import Survey
from gated.lean import TYPE_CHECKING
from gated.rules.job import Job, is_name

if TYPE_CHECKING:
    from collections.abc import Iterable


def writer(gate: Gate, paths: list[str], since: float) -> str:
    """Describes a process that started after the stamp `since` and has a file open under `paths`, or returns ""."""
    if not paths:
        return ""
    from gated.host import writers

    prefixes = tuple(path.rstrip("/") + "/" for path in paths)
    waiters = {job.pid for job in Survey(gate).line() if job.space == host.space()}
    return writers.find(lambda path: (host.real_path(path) + "/").startswith(prefixes), since, waiters)


def free_paths(gate: Gate, remains: Job) -> bool:
    """Frees a dead job's paths and pool members, unless someone is writing. Anyone may do this."""
    if remains.held_locks and writer(gate, remains.paths, remains.stamp):
        return False
    forget_paths(gate, remains)
    return True


def forget_paths(gate: Gate, remains: Job) -> None:
    if not own_locks(remains):
        files.unlink(f"{gate.held}/{remains.name}")
    elif remains.held_locks:
        records.write_held(gate, remains.but(locks=(), members=()))


def own_locks(remains: Job) -> list[str]:
    """The key locks that a dead job left. One with no owner counts: the job died before it could write its name."""
    found = []
    for path in (keys.path_of(remains, key) for key in remains.keys):
        with keys.Lock(path) as lock:
            if lock.job_name == remains.name or lock.is_blank():
                found.append(path)
    return found


def free_all(gate: Gate, remains: Job) -> bool:
    """Frees its keys too. That is for the daemon, `gatectl recover` and the job's own guardian: never a waiter."""
    if not free_paths(gate, remains):
        return False
    for path in own_locks(remains):
        with keys.Lock(path) as lock:
            abandoned = lock.is_blank() and abs(time.time() - lock.made_at) > files.HALF_MADE_S
            if lock.job_name == remains.name or abandoned:
                lock.discard()
    forget_paths(gate, remains.but(locks=(), members=()))
    return True


def job_of(gate: Gate, lock: keys.Lock) -> tuple[Job | None, bool | None]:
    """The record of a lock's job, if it is one of ours and has one, and whether that job lives."""
    if not is_name(lock.job_name):
        return None, lock.owner_lives()
    there = lock.owner.get("gate_dir", "")
    home = gate if there == text.plain(gate.root) else Gate(there)
    job = records.read(f"{home.held}/{lock.job_name}")
    if job and not job.damaged:
        return job, not job.gone and records.lives(home, job)
    return None, records.is_locked(home, lock.job_name) or lock.owner_lives()


def recover(gate: Gate, remains: Iterable[Job], lock_dirs: Iterable[str]) -> list[str]:
    """The daemon's round. Returns what it freed, for the log."""
    freed = [
        f"the locks of job {job.id}"
        for job in remains
        if free_all(gate, job) and files.age_s(f"{gate.held}/{job.name}") is None
    ]
    # Then the locks that outlived their record, as they do a reboot.
    for path in (path for lock_dir in lock_dirs for path in keys.listing(lock_dir)):
        with keys.Lock(path) as lock:
            job, lives = job_of(gate, lock) if lock.job_name else (None, None)
            if lives is False and not (job and writer(gate, job.paths, job.stamp)) and lock.discard():
                freed.append(f"the key {lock.key}")
    return freed
