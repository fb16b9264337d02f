"""The conflict policies `--if-busy skip` and `--if-busy replace`.

Two jobs are rivals if both have named the same lock, and hold it or wait for it. A call never competes with the job
that it is part of. For a lock which that job holds, it competes only with the job's other calls.
"""

from gated.rules.holder import Holder, KeyOwner, OrphanedLocks, Running
from gated.rules.job import Job
from gated.rules.lock_table import LockTable
from gated.rules.request import Request
from gated.rules.snapshot import Snapshot
from gated.rules.verdict import Locked, Replaced, Skipped, locked
from gated.rules.waiter import Waiter


class Conflicts:
    def __init__(self, requests: list[Request], snapshot: Snapshot) -> None:
        """`requests` are those of the waiters that answer."""
        self._holders, self._queue = snapshot.holders, snapshot.queue
        self._waiters = sorted((each.waiter for each in requests), key=lambda each: each.job.arrived_s)
        self._related = {each.name: set(each.share.related) for each in self._holders}
        self._related |= {each.name: each.related for each in requests}

    def skipped(self) -> tuple[dict[str, Skipped], dict[str, Waiter]]:
        """Returns the calls that are skipped, by name. Of several that come together, the first runs.

        A stopped waiter will run nothing, so a call is not skipped for one. The second result has the skips that are
        not final yet, each with the rival that must first show that it is awake.
        """
        found: dict[str, Skipped] = {}
        unproven: dict[str, Waiter] = {}
        for waiter in self._waiters:
            job = waiter.job
            if job.need.if_busy != "skip":
                continue
            earlier = [each for each in self._waiters if each.job.arrived_s < job.arrived_s and each.name not in found]
            earlier.sort(key=lambda each: -each.last_awake_s)
            others: list[Holder | Waiter] = [*self._holders, *earlier]
            rival = next((each for each in others if self._contested_lock(job, each)), None)
            if rival and not _may_soon_be_gone(rival):
                found[job.name] = Skipped(locked(job.need, self._contested_lock(job, rival), rival))
                if isinstance(rival, Waiter) and rival.last_awake_s < job.arrived_s:
                    unproven[job.name] = rival
            elif waiter.lease.by:  # Another machine has one of its keys.
                found[job.name] = Skipped(Locked(waiter.lease.awaited, "", waiter.lease.by))
        return found, unproven

    def replaced(self) -> dict[str, Replaced]:
        """Returns the holders and waiters that must stop, by name. Of several that come together, the last runs."""
        running = [each for each in self._holders if isinstance(each, Running)]
        parties: list[Running | Waiter] = [*running, *self._waiters]
        # A hold has no command to stop, so it is never replaced.
        stoppable: list[Running | Waiter] = [*(each for each in running if not each.job.is_hold), *self._queue]
        found = {}
        for newer in parties:
            if newer.job.need.if_busy != "replace":
                continue
            for older in stoppable:
                if older.job.arrived_s < newer.job.arrived_s and self._contested_lock(newer.job, older):
                    found[older.name] = Replaced(newer.tag)
        return found

    def _contested_lock(self, job: Job, other: Holder | Waiter) -> str:
        """Returns a lock over which the two are rivals, or "" if there is none."""
        related = self._related[job.name]
        if other.name in related:
            return ""
        # A lock that this call borrows from its job is no concern of anyone outside that job.
        own_jobs = related - self._related.get(other.name, set())
        borrowed = LockTable()
        for holder in self._holders:
            if holder.name in own_jobs:
                borrowed.add(holder, holder.locks)
        for lock in job.need.named:
            if lock in _named_locks(other) and not borrowed.conflicts([lock]):
                return lock
        return ""


def _may_soon_be_gone(rival: Holder | Waiter) -> bool:
    """A claim may yet roll back, and a dead job's paths are freed unless a writer is found."""
    if isinstance(rival, OrphanedLocks) and not rival.tag.writer:
        return True
    return isinstance(rival, Holder) and rival.unsettled


def _named_locks(party: Holder | Waiter) -> set[str]:
    if isinstance(party, Waiter):
        return set(party.job.need.named)
    if isinstance(party, Running | OrphanedLocks):
        return set(party.job.need.named).intersection(party.locks)
    if isinstance(party, KeyOwner):
        return set(party.locks)
    return set()
