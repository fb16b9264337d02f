"""Lease expiry: how long a lease may be relied on, and what is done to its jobs after that.

It counts from when the last good renewal was sent, which is no later than etcd counts from. Renewals go out every
sixth of the lease, SIGTERM after four sixths without one, and SIGKILL after five.
"""

import mmap
import time

from gated import text
from gated.fleet.config import Config
from gated.folders import bell, faults, records
from gated.folders.gate import Gate
from gated.folders.holders import Holders
from gated.rules.holder import Running
from gated.rules.job import Job

_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)  # the one that goes on while the machine sleeps


def now_s() -> float:
    return time.clock_gettime(_CLOCK)


class Term:
    """It is in memory that forks share, so each can act on it even if the keeper is dead or the disk is full."""

    def __init__(self, config: Config) -> None:
        self.step_s = config.lease / 6
        self._config = config
        self._shared = memoryview(mmap.mmap(-1, 24)).cast("d")  # when it was renewed, whether it ended, its fence

    def renew(self, sent_s: float) -> None:
        self._shared[0] = max(self._shared[0], sent_s)

    def end(self) -> None:
        self._shared[1] = 1

    def grant(self, fence: int) -> None:
        self._shared[2] = fence

    @property
    def fence(self) -> int:
        """Returns 0 until the keys are the job's."""
        return int(self._shared[2])

    @property
    def has_ended(self) -> bool:
        return bool(self._shared[1])

    @property
    def left_s(self) -> float:
        """Returns the time until SIGTERM."""
        return -self.step_s if self.has_ended else self._shared[0] + 4 * self.step_s - now_s()

    @property
    def is_fresh(self) -> bool:
        """Says whether a job may start on it.

        Once a renewal has been missed, that job would probably be killed halfway.
        """
        return self.left_s > 2 * self.step_s

    @property
    def must_stop(self) -> bool:
        return self.left_s <= 0

    @property
    def must_kill(self) -> bool:
        return self.left_s <= -self.step_s

    @property
    def cause(self) -> str:
        what = "has ended" if self.has_ended else f"could not be renewed for {text.span(4 * self.step_s)}"
        return f"the lease of its fleet key {what} (etcd at {', '.join(self._config.endpoints)})"

    def enforce(self, gate: Gate, jobs: list[Running]) -> None:
        for job in jobs:
            records.ring(gate, job.name, bell.LAPSE, self.cause)
            if self.must_kill and not job.job.is_hold:
                records.ring(gate, job.name, bell.FORCE, self.cause)
            bell.ring(f"{gate.jobs}/{job.name}/{records.GUARDIAN_BELL}")  # in case it is suspended

    def stop_those_in(self, gate: Gate, hold: Running) -> bool:
        """Says whether they are gone."""
        jobs = [each for each in dependants(gate, {hold.name}, hold.job.need.fleet_locks) if each.name != hold.name]
        self.enforce(gate, jobs)
        return all(each.job.is_hold for each in jobs)


def dependants(gate: Gate, names: set[str], locks: tuple[str, ...]) -> list[Running]:
    """Returns the named jobs, the calls nested in them, and those in their pipelines that have borrowed one of `locks`.

    Their names are added, since what they start later knows nothing of a job that has left. A hold without one of
    `locks` is left out: it runs nothing, and lends none of them.
    """
    found = []
    for each in sorted(Holders(gate).all, key=lambda each: each.tag.started_s):
        related = each.share.related if {*locks} & {*each.share.borrowed_keys} else each.share.ancestors
        if isinstance(each, Running) and not names.isdisjoint((each.name, *related)):
            names.add(each.name)
            if {*locks} & {*each.locks} or not each.job.is_hold:
                found.append(each)
    return found


def report_crash(gate: Gate, job: Job, error: Exception) -> str:
    """Reports a bug in a keeper, which has no stderr. Returns the message."""
    message = f"the keeper of job {job.id}'s fleet keys crashed: {error!r}"
    faults.report(gate, "keeper", message)
    return message
