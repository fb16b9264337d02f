"""Tells sleepers that something has changed, for those who can't leave that to the daemon."""

from __future__ import annotations

import os

from gated.folders import bell, files, records
from gated.folders.gate import Gate
from gated.folders.policy import Policy
from gated.folders.survey import Survey
from gated.rules.admission import GO, SLOTS
from gated.rules.job import is_name

# How often to look for what nobody tells.
BASH_POLL_S = 0.25  # that a Bash gate or script has left
WATCH_S = 1.0  # that a job was killed with its guardian, or a waiter suspended


def ring_first(gate: Gate) -> None:
    """A quick guess at who is next, ahead of `wake`."""
    for name in sorted(files.names(gate.jobs)):
        if is_name(name) and os.path.exists(f"{gate.jobs}/{name}/waiting"):
            records.ring(gate, name)
            return


def wake(policy: Policy, *, locks: bool = True, front: bool = True) -> None:
    """Rings the daemon and each waiter that may start.

    If `locks` have been freed, also those that now need a ticket: that means reading the whole line. If the `front`
    of the line has changed, also those that have moved up to it.
    """
    gate = policy.gate
    survey = Survey(gate)
    for job, verdict in survey.verdicts(policy.limit(survey.holders), policy.is_closed()):
        if job.bash:
            continue
        moved_up = front and verdict.near
        if verdict.kind == GO or moved_up or (locks and verdict.ticketed and not survey.ticket_of(job)):
            records.ring(gate, job.name)
        elif verdict.kind == SLOTS and not locks:
            break
    bell.ring(gate.daemon_bell)
