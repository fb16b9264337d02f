"""Joins the line: takes a rank, and applies --if-busy."""

from __future__ import annotations

import os
import time

from gated.client.ending import Ending
from gated.client.options import Options
from gated.folders import bell, files, kept, records
from gated.folders.place import Place
from gated.folders.policy import Policy
from gated.folders.survey import Survey
from gated.lean import digest
from gated.rules import admission
from gated.rules.job import Job, make_name

_DOOR_S = 5.0


def arrive(job: Job, options: Options, policy: Policy) -> Place | Ending:
    """Jobs that name locks come through the door one at a time, so that each --if-busy sees all before it."""
    if not job.named:
        return _enter(job, options, policy)
    door = files.open_shared(policy.gate.door)
    try:
        # If a suspended caller blocks the door, go in anyway. The locks hold without it; at worst a job waits
        # that would have been skipped or replaced.
        files.lock_within(door, min(_DOOR_S, max(1.0, options.timeout_s or 0)))
        rivals = _rivals(job, policy) if options.if_busy != "wait" else []
        if rivals and options.if_busy == "skip":
            return _skip(job, rivals[0], options, policy)
        place = _enter(job, options, policy)
        if options.if_busy == "replace":
            kept.drop_rivals(policy.gate, job)
        ci_job = f", CI job {job.ci_job}" if job.ci_job else ""
        for rival in rivals:
            records.ring(policy.gate, rival.name, bell.STOP, f"replaced by {job.label} ({job.id}{ci_job})")
        return place
    finally:
        os.close(door)


def _name(job: Job, rank_ns: int, options: Options) -> str:
    return make_name(rank_ns, job.id, _digest(job, options), nested=bool(job.ancestors))


def _digest(job: Job, options: Options) -> str:
    """Just long enough to tell the commands of five minutes apart, so that it says little about a password."""
    return digest("\0".join([job.cwd, *options.command]), 3)


def _enter(job: Job, options: Options, policy: Policy) -> Place:
    rank_ns = time.monotonic_ns()
    kept_ns = kept.take(policy.gate, _digest(job, options))
    job.name = _name(job, min(rank_ns, kept_ns or rank_ns), options)  # a rank of an earlier boot may lie ahead
    return Place(policy.gate, job)


def _rivals(job: Job, policy: Policy) -> list[Job]:
    # Two looks at the holders, since a job that starts during the first is in neither the holders nor the line.
    first = Survey(policy.gate)
    line = list(first.line())
    second = Survey(policy.gate)
    others = {other.name: other for other in (*second.holders, *second.barring(job))}
    return admission.rivals(job, [*others.values(), *(other for other in line if other.name not in others)])


def _skip(job: Job, rival: Job, options: Options, policy: Policy) -> Ending:
    from gated.explain import View

    job.name = _name(job, time.monotonic_ns(), options)
    lock = next(lock for lock in job.named if lock in rival.named)
    why = View(policy).locked_out(job, lock, rival)
    return Ending("skipped", options.skip_exit, f"did not run: skipped, since {why}")
