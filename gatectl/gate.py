"""The ways in which commands reach the gate."""

import time
from collections.abc import Callable

from gatectl.probe import probe
from gated import settings
from gated.folders.gate import Gate
from gated.folders.policy import Policy
from gated.folders.scheduler import Scheduler


def open_gate() -> Gate:
    gate = Gate(settings.gate_dir())
    gate.check()
    return gate


def announce(gate: Gate) -> Policy:
    """Makes a change count at once. Returns the settings that are then in force."""
    probe(gate)
    policy = Policy(gate)
    Scheduler(policy).announce()
    return policy


def wait_for(condition: Callable[[], bool], patience_s: float) -> bool:
    deadline_s = time.monotonic() + patience_s
    while not condition():
        if time.monotonic() > deadline_s:
            return False
        time.sleep(0.05)
    return True
