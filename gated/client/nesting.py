"""Finds the running jobs that this process is part of, before it has joined the queue."""

import os
import time

from gated import host
from gated.folders import receipts
from gated.folders.gate import Gate
from gated.folders.holders import Holders
from gated.lean import suppress
from gated.rules.kin import Family
from gated.rules.model import Holder, Job, Running, Snapshot


def holders_above(gate: Gate, job: Job) -> list[Holder]:
    return Family(Snapshot(job.arrived_s, Holders(gate).all)).ancestors(job)


def is_inside_a_job(gate: Gate) -> bool:
    """Whether a command that has a slot started this process. A hold is no such command: its steps are jobs."""
    with suppress(OSError):  # gate-run will say what is wrong with the gate folder
        ties, now_s = receipts.own_ties(), time.monotonic()
        caller = Job("", ties=ties, pid=os.getpid(), space=host.space(), arrived_s=now_s)
        for holder in holders_above(gate, caller):
            if isinstance(holder, Running) and holder.share.slots and not holder.job.is_hold:
                return True
    return False
