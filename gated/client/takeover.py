"""The crash handler that the guardian runs once gate-run has been killed. It stops the job, and releases for it."""

import os
import time

from gated.client.queue import QueueClient
from gated.client.stopping import Stopping
from gated.folders import bell, reap, records, recovery
from gated.host.tree import Tree
from gated.lean import suppress
from gated.rules.holder import Running

_DYING_S = 0.005  # a command that was killed along with gate-run is gone within this


def take_over(queue: QueueClient, tree: Tree) -> None:
    gate = queue.gate
    if records.read_held(gate, queue.job.name) is None:
        os.close(queue.entries.lock_fd)  # at once: the caller may be back already, for its kept place
    patience_s = time.monotonic() + _DYING_S
    while tree.trace() and time.monotonic() < patience_s:
        time.sleep(_DYING_S / 10)
    if tree.members:
        _stop(queue, tree)
    holder = records.read_held(gate, queue.job.name)
    orphaned_locks = reap.bury(gate, holder, "killed", time.monotonic()) if isinstance(holder, Running) else None
    queue.link.close()
    _announce(queue)
    if orphaned_locks and not tree.blind:  # otherwise hidden processes may run on, so the locks stay
        recovery.free_all(gate, orphaned_locks)
        _announce(queue)


def _announce(queue: QueueClient) -> None:
    """The guardian cannot tell whether a daemon answers. If that is suspended, the front waiters soon find out."""
    if not bell.ring(queue.gate.daemon_bell):
        queue.scheduler.announce()


def _stop(queue: QueueClient, tree: Tree) -> None:
    doorbell = None
    with suppress(OSError):  # the gate folder was removed, or the disk is full
        doorbell = bell.Bell(f"{queue.entries.folder}/bell")
    stop = Stopping(tree, queue.entries)
    while not stop.is_over():
        time.sleep(stop.POLL_S)
        if doorbell and any(verb == bell.FORCE for verb, _ in doorbell.answer()):
            stop.force()
        if queue.lease.term and queue.lease.term.must_kill:
            stop.force()
