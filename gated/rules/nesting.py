"""Reentrancy: slots and locks are reentrant within a process tree, and within a shell pipeline.

A call is *nested* in a job if that job's command started it. A call's *related* jobs are those that it is nested in,
and the other calls in its pipeline or in theirs. It shares their slots and locks, since waiting for them would be a
deadlock. Two calls that are nested in one job are not related to each other, so they take turns. Nor are two calls
that write to one pipe.
"""

from gated.rules.holder import Holder, KeyOwner, OrphanedLocks, Running
from gated.rules.job import Job, Relations, is_sandboxed
from gated.rules.snapshot import Snapshot

_CLOCK_SLACK_S = 1.0  # The start of a Bash job is known only from a file's time.


class JobTree:
    """An index of one snapshot's jobs by pid, by id and by pipe."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.holders = {each.name: each for each in snapshot.holders if _is_alive(each)}
        self._running = [each for each in self.holders.values() if isinstance(each, Running)]
        self._by_id = {each.job.id: each for each in self._running if each.job.id}
        self._by_pid: dict[int, list[Holder]] = {}
        for holder in self.holders.values():
            for pid in _root_pids(holder):
                self._by_pid.setdefault(pid, []).append(holder)
        self._readers: dict[str, list[Job]] = {}
        self._writers: dict[str, list[Job]] = {}
        for job in [each.job for each in self._running] + [each.job for each in snapshot.queue]:
            for pipe in filter(None, job.relations.reads):
                self._readers.setdefault(pipe, []).append(job)
            if pipe := job.relations.writes:
                self._writers.setdefault(pipe, []).append(job)

    def ancestors(self, job: Job) -> list[Holder]:
        """Returns the holders that the job is nested in, the nearest first."""
        found: dict[str, Holder] = {}
        for pid in (job.pid, *job.relations.lineage):  # Its own pid counts, since a shell may exec its last command.
            for holder in self._by_pid.get(pid, ()):
                if pid and _is_above(holder, job):
                    found[holder.name] = holder
        if parent := self._by_id.get(job.relations.parent_id):
            found.setdefault(parent.name, parent)
        for holder in list(found.values()):
            for name in holder.share.ancestors:
                if name in self.holders:
                    found.setdefault(name, self.holders[name])
        return list(found.values())

    def related(self, job: Job, ancestors: list[Holder]) -> set[str]:
        """Returns the names of its related jobs. The other calls in a pipeline may still be waiters."""
        piped: set[str] = set()
        for each in _with_the_jobs_of(job, ancestors):
            piped |= self._along_the_pipes(each, downstream=True)
            piped |= self._along_the_pipes(each, downstream=False)
        names = self._with_their_nested_calls(piped)
        for holder in ancestors:
            names |= {holder.name, holder.build}
        return names - {job.name}

    def upstream(self, job: Job, ancestors: list[Holder]) -> set[str]:
        """Returns the related jobs that come before it in a pipeline. They can end without it, if they write little."""
        names: set[str] = set()
        for each in _with_the_jobs_of(job, ancestors):
            names |= self._along_the_pipes(each, downstream=False)
        return self._with_their_nested_calls(names)

    def downstream(self, job: Job) -> set[str]:
        """Returns the names of the calls that come after the job in its pipeline."""
        return self._along_the_pipes(job, downstream=True) - {job.name}

    def _with_their_nested_calls(self, names: set[str]) -> set[str]:
        if not names:
            return names
        return names | {each.name for each in self._running if not names.isdisjoint(each.share.ancestors)}

    def _along_the_pipes(self, job: Job, *, downstream: bool) -> set[str]:
        """Returns the names of the calls that the job's output reaches, or else whose output reaches the job."""
        found: set[str] = set()
        to_visit = [job]
        while to_visit:
            relations = to_visit.pop().relations
            neighbours = []
            if downstream:
                neighbours += self._readers.get(relations.writes, [])
            else:
                for pipe in relations.reads:
                    neighbours += self._writers.get(pipe, [])
            for other in neighbours:
                if other.name not in found:
                    found.add(other.name)
                    to_visit.append(other)
        return found


def began_before(call: Relations, hold: Relations, shell: int) -> bool:
    """Says whether the call comes from a child that `shell` started before it ran the hold's `gatectl acquire`."""
    child_of_the_call = dict(zip(call.lineage, call.descent, strict=False)).get(shell)
    child_of_the_hold = dict(zip(hold.lineage, hold.descent, strict=False)).get(shell)
    return bool(child_of_the_call and child_of_the_hold and child_of_the_call < child_of_the_hold)


def _with_the_jobs_of(job: Job, ancestors: list[Holder]) -> list[Job]:
    return [job, *(holder.job for holder in ancestors if isinstance(holder, Running))]


def _root_pids(holder: Holder) -> tuple[int, ...]:
    """Returns the processes under which a call is nested in the holder."""
    if not isinstance(holder, Running):
        return (holder.pid,)
    if holder.job.tool_call:
        return holder.job.servers
    if holder.shell:  # It is a hold.
        return (holder.shell,)
    command_pids = holder.claim.pids[:1]  # The other one is the guardian's.
    return (holder.pid, *command_pids)


def _is_alive(holder: Holder) -> bool:
    if isinstance(holder, KeyOwner):
        return holder.life == "alive"
    return not isinstance(holder, OrphanedLocks)


def _is_above(holder: Holder, job: Job) -> bool:
    """Says whether the job is nested in the holder, given that one of the holder's pids is in the job's lineage."""
    if holder.name == job.name:
        return False
    # The same number may mean another process: in another pid namespace, or after it was reused.
    if isinstance(holder, Running):
        if holder.job.has_steps and began_before(job.relations, holder.job.relations, holder.shell):
            return False
        has_the_same_pids = holder.job.pid_namespace == job.pid_namespace
    else:
        has_the_same_pids = not is_sandboxed(job.pid_namespace)
    return has_the_same_pids and holder.tag.started_s <= job.arrived_s + _CLOCK_SLACK_S
