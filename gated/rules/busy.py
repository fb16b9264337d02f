"""--if-busy skip and replace. Two jobs are rivals if both have named the same lock, and hold or await it.

A call never competes with the job that it is part of. For a lock which that job holds, it competes only with the job's
other calls.
"""

from gated.rules.kin import Request
from gated.rules.locks import Locks
from gated.rules.model import Holder, Job, KeyOwner, Remains, Running, Snapshot, Waiter
from gated.rules.verdict import Locked, Replaced, Skipped, locked


class Rivalry:
    def __init__(self, requests: list[Request], snapshot: Snapshot) -> None:
        self._holders, self._line = snapshot.holders, snapshot.line
        self._present = sorted((each.waiter for each in requests), key=lambda each: each.job.arrived_s)
        self._kin = {each.name: set(each.share.kin) for each in self._holders}
        self._kin |= {each.waiter.name: each.kin for each in requests}

    def _contested(self, job: Job, other: Holder | Waiter) -> str:
        """A lock over which the two are rivals, or ""."""
        kin, their_kin = self._kin[job.name], self._kin.get(other.name, set())
        if other.name in kin:
            return ""
        # A lock that this call borrows from its job is no concern of anyone outside that job.
        borrowed = Locks()
        for holder in self._holders if kin else ():
            if holder.name in kin - their_kin:
                borrowed.add(holder, holder.locks)
        shared = (lock for lock in job.need.named if lock in _named_by(other))
        return next((lock for lock in shared if not borrowed.conflicts([lock])), "")

    def skipped(self) -> tuple[dict[str, Skipped], dict[str, Waiter]]:
        """The calls that are skipped, by name. Of several that come together, the first runs.

        A frozen waiter will run nothing, so a call is not skipped for one. The second result lists the skips that
        are not final yet, each with the rival that must first show that it is awake.
        """
        found: dict[str, Skipped] = {}
        unproven: dict[str, Waiter] = {}
        for waiter in (each for each in self._present if each.job.need.if_busy == "skip"):
            job = waiter.job
            earlier = [each for each in self._present if each.job.arrived_s < job.arrived_s and each.name not in found]
            earlier.sort(key=lambda each: -each.last_awake_s)
            others: list[Holder | Waiter] = [*self._holders, *earlier]
            rival = next((each for each in others if self._contested(job, each)), None)
            if rival and not _may_soon_be_gone(rival):
                found[job.name] = Skipped(locked(job.need, self._contested(job, rival), rival))
                if isinstance(rival, Waiter) and rival.last_awake_s < job.arrived_s:
                    unproven[job.name] = rival
            elif waiter.lease.by:  # another machine has one of its fleet keys
                found[job.name] = Skipped(Locked(waiter.lease.awaited, "", waiter.lease.by))
        return found, unproven

    def replaced(self) -> dict[str, Replaced]:
        """The holders and waiters that must stop, by name. Of several that come together, the last runs."""
        running = [each for each in self._holders if isinstance(each, Running)]
        newcomers: list[Running | Waiter] = [*running, *self._present]
        # A hold has no command to stop, so it is never replaced.
        stoppable: list[Running | Waiter] = [*(each for each in running if not each.job.is_hold), *self._line]
        found = {}
        for newer in (each for each in newcomers if each.job.need.if_busy == "replace"):
            for other in stoppable:
                if other.job.arrived_s < newer.job.arrived_s and self._contested(newer.job, other):
                    found[other.name] = Replaced(newer.tag)
        return found


def _may_soon_be_gone(rival: Holder | Waiter) -> bool:
    """A claim may yet fail, and a dead job's paths are freed unless a writer is found."""
    return isinstance(rival, Holder) and (rival.unsettled or (isinstance(rival, Remains) and not rival.tag.writer))


def _named_by(party: Holder | Waiter) -> set[str]:
    if isinstance(party, Waiter):
        return set(party.job.need.named)
    if isinstance(party, Running | Remains):
        return set(party.job.need.named).intersection(party.locks)
    return set(party.locks if isinstance(party, KeyOwner) else ())
