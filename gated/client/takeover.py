"""What the guardian does once gate-run has been killed: it stops the job, and then releases for it."""

import os
import time

from gated.client.line import Line
from gated.client.stopping import Stopping
from gated.folders import bell, reap, records, recovery
from gated.host.tree import Tree
from gated.lean import suppress
from gated.rules.model import Running

_DYING_S = 0.005  # a command that was killed along with gate-run is gone within this


def take_over(line: Line, tree: Tree) -> None:
    gate = line.gate
    if records.read_held(gate, line.job.name) is None:
        os.close(line.entries.lock_fd)  # at once: the caller may be back already, for its kept place
    patience_s = time.monotonic() + _DYING_S
    while tree.trace() and time.monotonic() < patience_s:
        time.sleep(_DYING_S / 10)
    if tree.members:
        _stop(line, tree)
    holder = records.read_held(gate, line.job.name)
    remains = reap.bury(gate, holder, "killed", time.monotonic()) if isinstance(holder, Running) else None
    line.link.close()
    _announce(line)
    if remains and not tree.blind:  # otherwise hidden processes may run on, so the locks stay
        recovery.free_all(gate, remains)
        _announce(line)


def _announce(line: Line) -> None:
    """The guardian cannot tell whether a daemon answers. If that is frozen, the front waiters soon find out."""
    if not bell.ring(line.gate.daemon_bell):
        line.referee.announce()


def _stop(line: Line, tree: Tree) -> None:
    doorbell = None
    with suppress(OSError):  # the gate folder was removed, or the disk is full
        doorbell = bell.Bell(f"{line.entries.folder}/bell")
    stop = Stopping(tree, line.entries)
    while not stop.is_over():
        time.sleep(stop.POLL_S)
        if doorbell and any(verb == bell.FORCE for verb, _ in doorbell.answer()):
            stop.force()
        if line.lease.term and line.lease.term.must_kill:
            stop.force()
