"""What a pipeline's stage owes the gated calls after it, if it does not run: they must not run on empty input."""

import os
import time

from gated import explain, host
from gated.folders import bell, records
from gated.folders.gate import Gate
from gated.folders.scan import Scan
from gated.rules.kin import Family
from gated.rules.model import Job, Running

_PATIENCE_S = 3.0


def stop(gate: Gate, job: Job) -> None:
    """Returns once they have heard. Until this process ends, they see no end of their input."""
    if host.pipe_name(os.getppid(), 1) == job.ties.writes:  # a script goes on writing, as to a log
        return
    snapshot = Scan(gate).snapshot
    names = Family(snapshot).readers(job)
    for name in names:
        records.ring(gate, name, bell.STOP, explain.input_lost(job))
    running = [each.name for each in snapshot.holders if isinstance(each, Running) and each.name in names]
    until_s = time.monotonic() + _PATIENCE_S
    while any(records.is_locked(gate, name) for name in running) and time.monotonic() < until_s:
        time.sleep(0.01)
