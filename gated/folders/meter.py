"""Measures a running job's processes, for the memory budget, the history, and to show when it has stalled."""

import os
import time

from gated import host, tools
from gated.folders import files, records
from gated.folders.gate import Gate
from gated.folders.holders import Holders
from gated.host.tree import Root, Tree
from gated.rules.locks import RUNTIME
from gated.rules.model import MEMBER, Running, Usage

_LEAST_APART_S, _MOST_APART_S = 0.5, 3.0  # a light job is measured at the fastest rate, since it may turn heavy
_IDLE_CORES = 0.005  # a hung tool's timers use less
_LOAD_EVERY_S = 10.0
_MOST_LOADS_BYTES = files.MAX_BYTES


def due_s(holder: Running, last: Usage) -> float:
    """A young job is measured more often, or the peak of a short build would fall between two samples."""
    since_s = last.at_s or holder.claim.started_s
    age_s = since_s - holder.claim.started_s
    return since_s + (_LEAST_APART_S if holder.is_light else min(max(_LEAST_APART_S, age_s / 10), _MOST_APART_S))


def measure(gate: Gate, holder: Running, tree: Tree | None) -> Usage:
    """If that is due. The daemon does it for all jobs, and without one each does it for itself."""
    now_s, last = time.monotonic(), records.read_usage(gate, holder.name)
    if now_s < due_s(holder, last):
        return last
    costs = {pid: cost for pid in (tree.members if tree else ()) if (cost := host.cost(pid))}
    own_cpu_s = max(0.0, sum(each.cpu_s for each in costs.values()) - holder.job.shells_cpu_s)
    memory = {pid: each.memory_bytes / 2**20 for pid, each in costs.items() if pid not in holder.job.shells}
    nested = tree.under(_wrapped_pids(gate, holder)) if tree else set()
    memory_mib = sum(mib for pid, mib in memory.items() if pid not in nested)
    elsewhere_s = last.elsewhere_s or (now_s if _works_elsewhere(gate, holder, tree) else 0.0)
    simulators = _simulator_pids(holder, seen_elsewhere=bool(elsewhere_s))
    cpu_s = own_cpu_s + sum(cost.cpu_s for pid in simulators or () if (cost := host.cost(pid)))
    unseen = not costs or simulators is None  # what can't be seen is never called idle
    busy = unseen or abs(cpu_s - last.cpu_s) > _IDLE_CORES * (now_s - (last.at_s or now_s)) + host.TICK_S
    busy_s = now_s if busy else last.busy_s or holder.claim.started_s
    most_cpu_s, peak_mib = max(own_cpu_s, last.most_cpu_s), max(sum(memory.values()), last.peak_mib)
    own_peak_mib = max(memory_mib, last.own_peak_mib)
    cores = max(0.0, cpu_s - last.cpu_s) / (now_s - (last.at_s or holder.claim.started_s))
    usage = Usage(now_s, busy_s, cpu_s, most_cpu_s, memory_mib, peak_mib, elsewhere_s, own_peak_mib, cores)
    records.write_usage(gate, holder.name, usage)
    _note_load(gate)
    return usage


def _wrapped_pids(gate: Gate, holder: Running) -> list[int]:
    """The gate-runs of the calls in a job without a slot. Those calls count for themselves."""
    if not records.note(gate, holder.name, records.WRAPS):
        return []
    calls = (each for each in Holders(gate).all if isinstance(each, Running) and holder.name in each.share.ancestors)
    return [pid for each in calls for pid in host.local_pids(each.job.space, (each.job.pid,)) or ()]


def _works_elsewhere(gate: Gate, holder: Running, tree: Tree | None) -> bool:
    """A script's command line does not show which tools it runs."""
    if records.note(gate, holder.name, records.ELSEWHERE):
        return True
    processes = ((pid, host.inspect(pid)) for pid in (tree.members if tree else ()))
    return any(tools.is_working_elsewhere(process.name, host.arguments(pid)) for pid, process in processes if process)


def _simulator_pids(holder: Running, *, seen_elsewhere: bool) -> list[int] | None:
    """Of those that it may be driving. They outlast the job, so they only show that it is busy."""
    devices = [lock.removeprefix(MEMBER).partition(RUNTIME)[0] for lock in holder.locks if lock.startswith(MEMBER)]
    may_drive_any = seen_elsewhere or holder.job.need.works_elsewhere
    return host.simulator_pids(devices or ["any"]) if devices or may_drive_any else []


def trace(gate: Gate, holder: Running, tree: Tree | None) -> Tree | None:
    """Another's job, from the last trace and what it has on record. None if it can't be seen from here."""
    space, (known, stamp) = holder.job.space, records.read_processes(gate, holder.name)
    if not tree and (commands := host.local_pids(space, holder.claim.pids[:1])):
        command, wrapper = commands[0], (host.local_pids(space, (holder.pid,)) or commands)[0]
        if caller := host.inspect(wrapper) or host.inspect(command):
            shells = host.local_pids(space, holder.job.shells) or ()
            root = Root(
                holder.job.id, wrapper, caller.group, caller.session, command, holder.claim.stamp, shells=shells
            )
            tree = Tree(root)
    if tree:
        tree.members = dict.fromkeys(host.local_pids(space, known) or (), stamp) | tree.members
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
