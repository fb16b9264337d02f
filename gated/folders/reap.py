"""The garbage collector for the entries of the dead, which a scan has listed."""

import os

from gated import GateError
from gated.folders import entries, evidence, faults, files, holders, kept, records, release
from gated.folders.gate import Gate
from gated.folders.scan import Scan
from gated.lean import replace, suppress
from gated.rules.holder import OrphanedLocks, Running


def reap(scan: Scan) -> None:
    """This is best effort. An observer that may not write, or has a full disk, still sees the right state."""
    gate = scan.gate
    for holder in scan.holders.dead:
        with suppress(OSError):
            bury(gate, holder, "lost", records.read_usage(gate, holder.name).busy_s or holder.claim.started_s)
    for name in scan.abandoned:
        with suppress(OSError):
            if files.age_s(f"{gate.held}/{name}") is None:  # a job with a record there is buried as a holder
                kept.bury(gate, name)
    for path in scan.holders.stale + scan.stale:
        try:
            with entries.Entry(path) as entry:  # it is judged again, since a new entry may have that name by now
                if evidence.life_of_entry(gate, entry) == "dead":
                    release.release_slot(gate, entry, release.heirs_of(gate, None) if entry.name else [])
        except OSError as error:
            if path.startswith(gate.slots) and os.access(gate.jobs, os.W_OK):  # nobody else could remove it either
                raise GateError(f"cannot clear the dead slot {path}: {error.strerror}; remove it") from error


def bury(gate: Gate, dead: Running, outcome: str, ended_s: float) -> OrphanedLocks | None:
    """Frees a dead holder's slots. Returns its orphaned locks, if it has locks that must be recovered first."""
    if not dead.damaged:  # the slots of a damaged job may show a command that still lives
        heirs = release.heirs_of(gate, dead)
        release.release_slots(gate, dead, heirs)
        release.release_keys(gate, dead, heirs, keep=True)
    cost, dead = records.sampled_cost(gate, dead.name), replace(dead, usage=records.read_usage(gate, dead.name))
    files.remove_folder(f"{gate.jobs}/{dead.name}")
    if not isinstance(records.read_held(gate, dead.name), Running):
        return None  # it left while it was being looked at, or someone else has buried it
    if dead.damaged:
        faults.report(gate, "history", f"job {dead.job.id} is not in the history: it died with an unreadable record")
    elif files.age_s(f"{gate.done}/{dead.job.id}") is None:
        records.log_run(gate, dead, outcome, ended_s, **cost)
    if orphaned_locks := holders.orphaned_locks(dead):
        records.write_held(gate, orphaned_locks)
    else:
        files.unlink(f"{gate.held}/{dead.name}")
    return orphaned_locks
