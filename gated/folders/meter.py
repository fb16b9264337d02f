"""The sampler of a running job's CPU and memory, for the budget, for the history, and to show when it has stalled."""

import os
import time

from gated import host, tools
from gated.folders import device_meter, files, records
from gated.folders.gate import Gate
from gated.folders.holders import Holders
from gated.host import servers
from gated.host.tree import Root, Tree
from gated.rules.holder import Running, Usage

_LEAST_APART_S, _MOST_APART_S = 0.2, 3.0
_BUSY_CORES = 0.005  # a hung tool's timers use less
_BUSY_ELSEWHERE_CORES = 0.1  # a server or a simulator that has nothing to do uses less
_LOAD_EVERY_S = 10.0
_MOST_LOADS_BYTES = files.MAX_BYTES


def due_s(holder: Running, last: Usage) -> float:
    """A young job is measured more often, or the peak of a short build would fall between two samples."""
    since_s = last.at_s or holder.claim.started_s
    age_s = since_s - holder.claim.started_s
    return since_s + min(max(_LEAST_APART_S, age_s / 10), _MOST_APART_S)


def measure(gate: Gate, holder: Running, tree: Tree | None) -> Usage:
    """Measures the job if that is due. The daemon does it for all jobs, and without one each does it for itself."""
    now_s, last = time.monotonic(), records.read_usage(gate, holder.name)
    if now_s < due_s(holder, last):
        return last
    costs = {pid: cost for pid in (tree.members if tree else ()) if (cost := host.cost(pid))}
    length_s = now_s - (last.at_s or holder.claim.started_s)
    lines = [(name, host.arguments(pid)) for pid in (tree.members if tree else ()) if (name := host.name_of(pid))]
    in_doubt = (arguments or [name, "test"] for name, arguments in lines)  # a sandbox may hide the arguments
    devices = device_meter.measure(gate, holder, in_doubt, last)
    device_cpu_s = last.device_cpu_s + device_meter.added_cpu_s(devices, last, length_s)
    own_cpu_s = max(0.0, sum(each.cpu_s for each in costs.values()) - holder.job.shells_cpu_s)
    cpu_s = own_cpu_s + device_cpu_s
    memory = {pid: each.memory_bytes / 2**20 for pid, each in costs.items() if pid not in holder.job.shells}
    if tree and holder.job.tool_call:
        memory = _shared_out(gate, holder, tree, memory)
    nested = tree.under(_wrapped_pids(gate, holder)) if tree else set()
    memory_mib = sum(mib for pid, mib in memory.items() if pid not in nested)
    clients = {tool for line in lines for tool in tools.working_elsewhere(*line)}  # a script hides them
    is_seen_elsewhere = clients or records.note(gate, holder.name, records.ELSEWHERE)
    elsewhere_s = last.elsewhere_s or (now_s if is_seen_elsewhere else 0.0)
    # Servers outlast the job, and others may use them too. So they only show that it is busy, and are not its cost.
    serving = servers.pids(clients)
    elsewhere_cpu_s = None if serving is None or devices.is_hidden else devices.cpu_s + sum(map(host.cpu_s, serving))

    used_s = own_cpu_s - (last.cpu_s - last.device_cpu_s)  # negative if an orphan has ended
    used_elsewhere_s = elsewhere_cpu_s - last.elsewhere_cpu_s if elsewhere_cpu_s and last.elsewhere_cpu_s else 0.0
    cores = (max(0.0, used_s) + max(0.0, used_elsewhere_s)) / length_s
    is_unseen = not costs or elsewhere_cpu_s is None  # what can't be seen is never called idle
    is_busy = abs(used_s) > _BUSY_CORES * length_s + host.TICK_S
    is_busy |= abs(used_elsewhere_s) > _BUSY_ELSEWHERE_CORES * length_s
    usage = Usage(
        at_s=now_s,
        busy_s=now_s if is_unseen or is_busy else last.busy_s or holder.claim.started_s,
        cpu_s=cpu_s,
        most_cpu_s=max(cpu_s, last.most_cpu_s),
        memory_mib=memory_mib,
        peak_mib=max(sum(memory.values()), last.peak_mib),
        elsewhere_s=elsewhere_s,
        own_peak_mib=max(memory_mib, last.own_peak_mib),
        cores=cores,
        elsewhere_cpu_s=elsewhere_cpu_s or 0.0,
        driving_s=last.driving_s or (now_s if devices.is_driving else 0.0),
        booted_s=last.booted_s or (now_s if devices.has_booted else 0.0),
        booted_mib=devices.booted_mib,
        warm_cpu_s=devices.warm_cpu_s,
        device_cpu_s=device_cpu_s,
    )
    records.write_usage(gate, holder.name, usage)
    _note_load(gate)
    return usage


def _shared_out(gate: Gate, holder: Running, tree: Tree, memory: dict[int, float]) -> dict[int, float]:
    """Subagents share an MCP server, and nothing shows whose build a process is. So it counts in equal parts."""
    holds = (each for each in Holders(gate).all if isinstance(each, Running) and each.name != holder.name)
    start_times = [each.claim.start_time for each in holds if not set(each.job.servers).isdisjoint(holder.job.servers)]
    shares = {}
    for pid, mib in memory.items():
        other_holds = sum(start_time < tree.members[pid] + host.TICK_S for start_time in start_times)
        shares[pid] = mib / (1 + other_holds)
    return shares


def _wrapped_pids(gate: Gate, holder: Running) -> list[int]:
    """Returns the gate-runs of the calls in a job without a slot. Those calls count for themselves."""
    if not records.note(gate, holder.name, records.WRAPS):
        return []
    calls = (each for each in Holders(gate).all if isinstance(each, Running) and holder.name in each.share.ancestors)
    return [pid for each in calls for pid in host.local_pids(each.job.pid_namespace, (each.job.pid,)) or ()]


def trace(gate: Gate, holder: Running, tree: Tree | None) -> Tree | None:
    """Returns another's job, from the last trace and what it has on record. None if it can't be seen from here."""
    pid_namespace, (known, start_time) = holder.job.pid_namespace, records.read_processes(gate, holder.name)
    roots = holder.job.servers if holder.job.tool_call else holder.claim.pids  # the agent itself is no part of a build
    if not tree and (commands := host.local_pids(pid_namespace, roots[:1])):
        command, wrapper = commands[0], (host.local_pids(pid_namespace, (holder.pid,)) or commands)[0]
        if caller := host.inspect(wrapper) or host.inspect(command):
            shells = host.local_pids(pid_namespace, holder.job.shells) or ()
            root = Root(
                holder.job.id, wrapper, caller.group, caller.session, command, holder.claim.start_time, shells=shells
            )
            tree = Tree(root)
    if tree:
        tree.members = dict.fromkeys(host.local_pids(pid_namespace, known) or (), start_time) | tree.members
        tree.trace()
    return tree


def _note_load(gate: Gate) -> None:
    """Appends a line for the history, which takes the file away."""
    age_s = files.age_s(gate.loads)
    if (age_s is None or age_s >= _LOAD_EVERY_S) and (load := host.load()) is not None:
        fd = os.open(gate.loads, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)
        try:
            if os.fstat(fd).st_size < _MOST_LOADS_BYTES:
                os.write(fd, b"%d %.2f\n" % (time.time(), load))
        finally:
            os.close(fd)
