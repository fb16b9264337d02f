"""Heavy work that has not come through the gate: known tools by their command lines, and others by what they do."""

import os
import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from gatectl import readings
from gated import host, tools
from gated.tools.servers import is_server
from gated.tools.shells import SHELLS, WRAPPERS

_INTERPRETERS = (*SHELLS, "ruby", "node")  # where a tool is a script
_ALIASES = {"swift-build": ["swift", "build"], "swift-test": ["swift", "test"]}
_ONLY_BUILDS = ("xcodebuild", *_ALIASES)  # enough to go by where the arguments are hidden

# A tree is heavy if it has used this much CPU time, at this rate over its life, and at this rate just now.
_HEAVY_CPU_S, _HEAVY_CORES = 5.0, 0.1
_SAMPLE_S = 0.2

Table = dict[int, dict[str, Any]]  # psutil's readings of each process, by pid


@dataclass(frozen=True)
class Build:
    pid: int
    label: str
    user: str
    ours: bool  # this account's
    started_at: float
    cwd: str


def _call(name: str, command: list[str] | None) -> tools.Call | None:
    if not command:
        return tools.read(_ALIASES.get(name, [name])) if name in _ONLY_BUILDS else None
    if not any(command[1:]):  # npm replaces its arguments with one title
        command = command[0].split() or command
    if os.path.basename(command[0]).lower().startswith("python"):  # it has no shim, so it is judged by what it does
        return None
    if os.path.basename(command[0]) in _INTERPRETERS and len(command) > 1:
        command = command[1:]
    return tools.read([*_ALIASES.get(os.path.basename(command[0]), command[:1]), *command[1:]])


def _cwd(pid: int) -> str:
    return readings.process(pid, "cwd")["cwd"] or ""


def heavy_work(gated_pids: Collection[int]) -> list[Build]:
    """All that is not under one of `gated_pids`. Empty where a sandbox hides the processes."""
    table = _read_table()
    known = _known_builds(table, gated_pids)
    own = {pid: info for pid, info in table.items() if info["uids"] and info["uids"].real == os.getuid()}
    return known + _busy_trees(own, gated_pids, {build.pid for build in known})


def builds_of_other_accounts() -> list[Build]:
    return [build for build in _known_builds(_read_table(), ()) if not build.ours]


def _read_table() -> Table:
    found = readings.processes("ppid", "name", "cmdline", "uids", "username", "create_time", "status")
    return {pid: info for pid, info in found.items() if info["status"] != readings.ZOMBIE}


def _line_of(pid: int, table: Table) -> list[int]:
    """The pid, its parent's, and so on, as far as the table has them."""
    line = [pid]
    while (parent := table[line[-1]]["ppid"]) in table and parent not in line:
        line.append(parent)
    return line


def _known_builds(table: Table, gated_pids: Collection[int]) -> list[Build]:
    """The topmost processes whose command lines are heavy."""
    heavy = {pid: call for pid, info in table.items() if (call := _call(info["name"], info["cmdline"])) and call.heavy}

    def is_covered(pid: int) -> bool:
        line = _line_of(pid, table)
        is_part_of_a_build = any(each in heavy and _session(each) == _session(pid) for each in line[1:])
        return is_part_of_a_build or any(each in gated_pids for each in line)

    return [
        Build(pid, call.label, info["username"], info["uids"].real == os.getuid(), info["create_time"], _cwd(pid))
        for pid, call in heavy.items()
        if (info := table[pid])["uids"] and info["create_time"] and not is_covered(pid)
    ]


def _busy_trees(table: Table, gated_pids: Collection[int], listed: Collection[int]) -> list[Build]:
    """The heavy process trees. It leaves out gated ones, the builds that are `listed` already, and servers."""

    def is_left_out(pid: int) -> bool:
        info = table[pid]
        return pid in gated_pids or is_server(info["name"] or "", info["cmdline"] or [], is_detached=True)

    def age_s(pid: int) -> float:
        return time.time() - (table[pid]["create_time"] or 0.0)

    left_out = {*filter(is_left_out, table), os.getpid()}
    lines = {pid: line for pid in table if left_out.isdisjoint(line := _line_of(pid, table))}
    used_s = _by_tree(lines)
    heavy = {pid for pid in lines if used_s[pid] >= max(_HEAVY_CPU_S, _HEAVY_CORES * age_s(pid))}
    if heavy:
        time.sleep(_SAMPLE_S)
        later_s = _by_tree(lines)
        heavy = {pid for pid in heavy if later_s[pid] - used_s[pid] >= _HEAVY_CORES * _SAMPLE_S}

    trees = {}
    lowest = heavy - {above for each in heavy for above in lines[each][1:]}
    for pid in lowest:
        if any(each in listed and _session(each) == _session(pid) for each in lines[pid]):
            continue
        # A shell gives each command a process group, so the command is the highest heavy process in this group.
        command = [each for each in lines[pid] if each in heavy and _group(each) == _group(pid)]
        below = sorted((each for each in lines if pid in lines[each]), key=lambda each: -used_s[each])
        names = [table[each]["name"] or "" for each in [*reversed(command), *below]]
        label, top = next((name for name in names if name not in SHELLS + WRAPPERS), names[0]), command[-1]
        trees[top] = Build(top, label, table[top]["username"], True, table[top]["create_time"], _cwd(top))
    return list(trees.values())


def _by_tree(lines: dict[int, list[int]]) -> dict[int, float]:
    """The CPU time of each process, with that of all below it."""
    totals = dict.fromkeys(lines, 0.0)
    for pid, line in lines.items():
        used_s = host.cpu_s(pid)
        for each in line:
            totals[each] += used_s
    return totals


def _group(pid: int) -> int:
    return process.group if (process := host.inspect(pid)) else 0


def _session(pid: int) -> int:
    return process.session if (process := host.inspect(pid)) else 0
