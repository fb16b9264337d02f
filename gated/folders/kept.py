"""Saved queue positions, called kept places.

A retry of the same command takes back the rank of a waiter that was cut off.
"""

import os
import time

from gated.folders import entries, files, records
from gated.folders.gate import Gate
from gated.lean import suppress
from gated.rules.job import Job
from gated.rules.names import is_name, rank_in
from gated.rules.timing import LONGEST_SLEEP_S

KEPT_S = 300.0


def keep(gate: Gate, name: str) -> bool:
    try:
        os.rename(f"{gate.jobs}/{name}/waiting", f"{gate.kept}/{name}")
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def bury(gate: Gate, name: str) -> None:
    """Clears away the folder of a job that holds no flock and no slot. A killed waiter keeps its place."""
    if keep(gate, name) and (job := records.read_job(f"{gate.kept}/{name}")):
        with suppress(FileNotFoundError):  # a waiter touches its record whenever it wakes
            path = f"{gate.kept}/{name}"
            os.utime(path, (min(time.time(), os.stat(path).st_mtime + LONGEST_SLEEP_S),) * 2)
        records.log_end(gate, job, "cut off")
        for path in entries.signed_by(gate.queue, name):
            entries.drop(path, name)
    files.remove_folder(f"{gate.jobs}/{name}")


def drop_rivals(gate: Gate, job: Job) -> None:
    """A replaced job has no place to come back to."""
    for name in filter(is_name, files.names(gate.kept)):
        if (other := records.read_job(f"{gate.kept}/{name}")) and {*job.need.named} & {*other.need.named}:
            files.unlink(f"{gate.kept}/{name}")


def listing(gate: Gate) -> list[tuple[Job, float]]:
    """Returns the places that have not lapsed, in order of rank, each with how long it has been kept."""
    places = []
    for name in sorted(filter(is_name, files.names(gate.kept))):
        path = f"{gate.kept}/{name}"
        if (age_s := files.age_s(path)) is not None and age_s <= KEPT_S and (job := records.read_job(path)):
            places.append((job, age_s))
    return places


def take(gate: Gate, digest: str) -> int | None:
    """Returns the earliest rank kept for this command, now taken. Also forgets the places that have lapsed."""
    for name in files.names(gate.jobs):
        if name.endswith(digest) and files.is_locked(f"{gate.jobs}/{name}/waiting") is False:
            bury(gate, name)
    for name in sorted(filter(is_name, files.names(gate.kept))):
        path = f"{gate.kept}/{name}"
        if (files.age_s(path) or 0) > KEPT_S:
            files.unlink(path)
        elif name.endswith(digest) and files.unlink(path):  # only one of two such callers succeeds
            return rank_in(name)
    return None
