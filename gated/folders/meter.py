"""Measures a running job's processes, for the history and to show when it has stalled."""

from __future__ import annotations

import os
import time

from gated import host
from gated.folders import files, records
from gated.folders.gate import Gate
from gated.host.tree import Root, Tree
from gated.rules.model import Running, Usage

_FIRST_S = 1.0
_EVERY_S = 10.0
_IDLE_CPU_S = 0.05  # between two samples; a hung tool's timers use less
_LOAD_EVERY_S = 10.0
_MOST_LOADS_BYTES = files.MAX_BYTES


def due_s(holder: Running, last: Usage) -> float:
    started_s = holder.claim.started_s
    return last.at_s + min(_EVERY_S, (last.at_s - started_s) / 2) if last.at_s else started_s + _FIRST_S


def measure(gate: Gate, holder: Running, tree: Tree | None = None) -> None:
    """If that is due. The daemon does it for all jobs, and without one each does it with its own `tree`."""
    now_s, last = time.monotonic(), records.read_usage(gate, holder.name)
    if now_s < due_s(holder, last):
        return
    tree = tree or _trace(gate, holder)
    costs = [cost for pid in (tree.members if tree else ()) if (cost := host.cost(pid))]
    cpu_s, memory = sum(each.cpu_s for each in costs), sum(each.memory_bytes for each in costs)
    busy = not costs or abs(cpu_s - last.cpu_s) > _IDLE_CPU_S  # what can't be seen is never called idle
    busy_s, memory_mib = now_s if busy else last.busy_s or holder.claim.started_s, memory / 2**20
    usage = Usage(now_s, busy_s, cpu_s, max(cpu_s, last.most_cpu_s), memory_mib, max(memory_mib, last.peak_mib))
    records.write_usage(gate, holder.name, usage)
    _note_load(gate)


def _trace(gate: Gate, holder: Running) -> Tree | None:
    """Another's job, from what it has on record. None if it can't be seen from here."""
    job, (known, stamp) = holder.job, records.read_processes(gate, holder.name)
    commands = host.local_pids(job.space, holder.claim.pids[:1])
    if not commands:
        return None
    command, wrapper = commands[0], (host.local_pids(job.space, (job.pid,)) or commands)[0]
    caller = host.inspect(wrapper) or host.inspect(command)
    if not caller:
        return None
    tree = Tree(Root(job.id, wrapper, caller.group, caller.session, command, holder.claim.stamp))
    tree.members |= dict.fromkeys(host.local_pids(job.space, known) or (), stamp)
    tree.trace()
    return tree


def _note_load(gate: Gate) -> None:
    """A line for the history, which takes the file away."""
    age_s = files.age_s(gate.loads)
    if (age_s is None or age_s >= _LOAD_EVERY_S) and (load := host.load()) is not None:
        fd = os.open(gate.loads, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
        try:
            if os.fstat(fd).st_size < _MOST_LOADS_BYTES:
                os.write(fd, b"%d %.2f\n" % (time.time(), load))
        finally:
            os.close(fd)
