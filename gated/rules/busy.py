"""--if-busy. A job's rivals named a lock that it names, and hold or await it.

Its own kin are none, and if they hold the lock, then nor is anyone outside their job.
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
        """A lock over which they are rivals, or ""."""
        kin, theirs = self._kin[job.name], self._kin.get(other.name, set())
        inherited = Locks()
        for holder in self._holders if kin else ():
            if holder.name in kin - theirs:
                inherited.add(holder, holder.locks)
        locks = () if other.name in kin else job.need.named
        return next((lock for lock in locks if lock in _named_by(other) and not inherited.conflicts([lock])), "")

    def skipped(self) -> tuple[dict[str, Skipped], dict[str, Waiter]]:
        """By name. Of several that come together, the first runs.

        A suspended waiter will run nothing, so nobody yields to one. The second result has the calls whose rival must
        first show that it is awake, each with that rival.
        """
        found: dict[str, Skipped] = {}
        unproven: dict[str, Waiter] = {}
        for waiter, job in ((each, each.job) for each in self._present if each.job.need.if_busy == "skip"):
            earlier = [each for each in self._present if each.job.arrived_s < job.arrived_s and each.name not in found]
            earlier.sort(key=lambda each: -each.last_awake_s)
            others: list[Holder | Waiter] = [*self._holders, *earlier]
            rival, lock = next(((each, lock) for each in others if (lock := self._contested(job, each))), (None, ""))
            if rival and not _may_soon_be_gone(rival):
                found[job.name] = Skipped(locked(job.need, lock, rival))
                if isinstance(rival, Waiter) and rival.last_awake_s < job.arrived_s:
                    unproven[job.name] = rival
            elif waiter.lease.by:
                found[job.name] = Skipped(Locked(waiter.lease.awaited, "", waiter.lease.by))
        return found, unproven

    def replaced(self) -> dict[str, Replaced]:
        """The holders and waiters that must stop, by name. Of several that come together, the last runs."""
        running: list[Running | Waiter] = [each for each in self._holders if isinstance(each, Running)]
        return {
            other.name: Replaced(each.tag)
            for each in (*running, *self._present)
            if each.job.need.if_busy == "replace"
            for other in (*running, *self._line)
            if other.job.arrived_s < each.job.arrived_s and self._contested(each.job, other)
            if not (other.job.watched and isinstance(other, Running))  # a hold has no command to stop
        }


def _may_soon_be_gone(rival: Holder | Waiter) -> bool:
    """A claim may yet fail, and a dead job's paths are freed unless a writer is found."""
    return isinstance(rival, Holder) and (rival.unsettled or (isinstance(rival, Remains) and not rival.tag.writer))


def _named_by(party: Holder | Waiter) -> set[str]:
    if isinstance(party, Waiter):
        return set(party.job.need.named)
    if isinstance(party, Running | Remains):
        return set(party.job.need.named).intersection(party.locks)
    return set(party.locks if isinstance(party, KeyOwner) else ())
