"""A reentrancy check: it finds the running jobs that this process is part of, before it has joined the queue."""

import os
import time

from gated import host
from gated.folders import receipts
from gated.folders.gate import Gate
from gated.folders.holders import Holders
from gated.lean import suppress
from gated.rules.holder import Holder, Running
from gated.rules.job import Job
from gated.rules.nesting import JobTree
from gated.rules.snapshot import Snapshot


def holders_above(gate: Gate, job: Job) -> list[Holder]:
    return JobTree(Snapshot(job.arrived_s, Holders(gate).all)).ancestors(job)


def is_inside_a_job(gate: Gate) -> bool:
    """Says whether a command that has a slot started this process. A hold is no such command: its steps are jobs."""
    with suppress(OSError):  # gate-run will say what is wrong with the gate folder
        relations, now_s = receipts.own_relations(), time.monotonic()
        caller = Job("", relations=relations, pid=os.getpid(), pid_namespace=host.pid_namespace(), arrived_s=now_s)
        for holder in holders_above(gate, caller):
            if isinstance(holder, Running) and holder.share.slots and not holder.job.is_hold:
                return True
    return False
