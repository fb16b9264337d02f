"""Heavy work that has not come through the gate: known tools by their command lines, and others by what they do."""

import os
from collections.abc import Collection
from typing import Any

from gatectl import readings
from gatectl.watching.processes import Processes, cores_used, memory_bytes
from gated import caller, host, text
from gated.client.origin import worktree_of
from gated.tools.servers import is_server
from gated.tools.wrappers import OF_ONE_COMMAND, SHELLS

# A tree is heavy if it has used this much CPU time, at this rate over its life, and is still at work.
_HEAVY_CPU_S, _HEAVY_CORES = 5.0, 0.1
_ABANDONED_BYTES = 100 * 2**20  # An idle tree that an agent has left behind is listed from this size on.
_AT_WORK_CORES = 0.02  # on a crowded machine it gets little more

Row = dict[str, Any]


def heavy_work(processes: Processes, gated_pids: Collection[int]) -> list[Row]:
    """Returns all that is not under one of `gated_pids`, the costliest first."""
    gated = {*processes.tree([*gated_pids, os.getpid()])}
    known = _known_builds(processes, gated)
    labels = known | _busy_trees(processes, gated, known)
    abandoned = _abandoned_by_agents(processes, gated, labels)
    labels |= abandoned
    trees = [[pid for pid in processes.tree([top]) if pid not in gated] for top in labels]
    rows = [
        _row(processes, top, labels[top]) | {"cpu_percent": round(100 * cores), "memory_bytes": memory_bytes(tree)}
        for top, tree, cores in zip(labels, trees, cores_used(trees), strict=True)
        if top in known or top in abandoned or cores >= _AT_WORK_CORES
    ]
    total_bytes = host.total_memory_bytes() or 2**34

    def share_of_the_machine(row: Row) -> float:
        return float(row["cpu_percent"] / 100 / host.cores() + row["memory_bytes"] / total_bytes)

    return sorted(rows, key=share_of_the_machine, reverse=True)


def builds_of_other_accounts() -> list[Row]:
    processes = Processes()
    others = {pid: label for pid, label in _known_builds(processes, set()).items() if _is_anothers(pid)}
    return [_row(processes, pid, label) for pid, label in others.items()]


def _is_anothers(pid: int) -> bool:
    return readings.user_id(pid) not in (None, os.getuid())


def _row(processes: Processes, pid: int, label: str) -> Row:
    folder, by_variables = readings.folder(pid), caller.agent(readings.environment(pid))
    names = map(host.name_of, processes.above(pid))
    return {
        "pid": pid,
        "label": text.plain(label),
        "user": readings.user_name(pid),
        "cwd": text.plain(folder),
        "worktree": text.plain(worktree_of(folder)),
        "agent": by_variables or next((name for name in names if name in caller.AGENTS), ""),
        "seconds": round(max(0.0, host.start_time_now() - processes.table[pid].started), 1),
    }


def _known_builds(processes: Processes, gated: set[int]) -> dict[int, str]:
    """Returns the labels of the topmost processes whose command lines are heavy."""
    heavy = {pid: call.label for pid in processes.table.keys() - gated if (call := processes.call(pid))}
    return {pid: label for pid, label in heavy.items() if not _is_part_of(processes, pid, heavy)}


def _abandoned_by_agents(processes: Processes, gated: set[int], listed: Collection[int]) -> dict[int, str]:
    """Returns the labels of the large trees that an agent started and then left, such as dev servers."""
    found = {}
    for pid in processes.table.keys() - gated:
        if not _is_an_orphan(processes, pid) or _is_anothers(pid):
            continue
        tree = [each for each in processes.tree([pid]) if each not in gated]
        # macOS hides the variables of its own shells, so a few processes are asked.
        if not set(listed).isdisjoint(tree) or not any(caller.agent(readings.environment(each)) for each in tree[:3]):
            continue
        sizes = {each: memory_bytes([each]) for each in tree}
        largest = max(sizes, key=sizes.__getitem__)
        is_shared = is_server(processes.table[largest].name, processes.lines[largest], is_detached=True)
        if sum(sizes.values()) >= _ABANDONED_BYTES and not is_shared:
            found[pid] = processes.label(largest)
    return found


def _is_an_orphan(processes: Processes, pid: int) -> bool:
    process = processes.table[pid]
    parent = processes.table.get(process.parent)
    if parent is None:
        return False
    return process.parent == 1 or parent.name == "systemd" or process.session not in (pid, parent.session)


def _is_part_of(processes: Processes, pid: int, builds: Collection[int]) -> bool:
    table = processes.table
    return any(each in builds and table[each].session == table[pid].session for each in processes.above(pid))


def _busy_trees(processes: Processes, gated: set[int], listed: Collection[int]) -> dict[int, str]:
    """Returns the labels of this account's heavy process trees, but for those of `listed` builds, and of servers."""
    table, used_s = processes.table, _cpu_s_by_tree(processes, gated)

    def is_heavy(pid: int) -> bool:
        return used_s.get(pid, 0.0) >= max(_HEAVY_CPU_S, _HEAVY_CORES * (host.start_time_now() - table[pid].started))

    servers = [
        pid for pid in filter(is_heavy, used_s) if is_server(table[pid].name, processes.lines[pid], is_detached=True)
    ]
    if servers:
        used_s = _cpu_s_by_tree(processes, gated | {*processes.tree(servers)})
    heavy = {pid for pid in filter(is_heavy, used_s) if not _is_anothers(pid)}
    lowest = heavy - {above for pid in heavy for above in processes.above(pid)}
    trees = {}
    for pid in (each for each in lowest if each not in listed and not _is_part_of(processes, each, listed)):
        # A shell gives each command a process group, so the command is the highest heavy process in this group.
        command = [
            each for each in (pid, *processes.above(pid)) if each in heavy and table[each].group == table[pid].group
        ]
        below = sorted(processes.tree([pid]), key=lambda each: -used_s.get(each, 0.0))
        labels = [processes.label(each) for each in [*reversed(command), *below[:9]]]
        trees[command[-1]] = next((each for each in labels if each not in SHELLS + OF_ONE_COMMAND), labels[0])
    return trees


def _cpu_s_by_tree(processes: Processes, left_out: set[int]) -> dict[int, float]:
    """Returns the CPU time of each process, with that of all below it."""
    table = processes.table
    tops = [pid for pid, each in table.items() if each.parent not in table]
    used_s = {pid: host.cpu_s(pid) for pid in processes.tree(tops) if pid not in left_out}
    for pid in reversed(used_s):
        if table[pid].parent in used_s:
            used_s[table[pid].parent] += used_s[pid]
    return used_s
