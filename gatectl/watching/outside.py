"""Heavy builds that run without having come through the gate."""

import os
from collections.abc import Collection
from dataclasses import dataclass

from gatectl import readings
from gated import tools

_INTERPRETERS = ("sh", "bash", "dash", "zsh", "ruby", "node")  # where a tool is a script
_ALIASES = {"swift-build": ["swift", "build"], "swift-test": ["swift", "test"]}
_ONLY_BUILDS = ("xcodebuild", *_ALIASES)  # enough to go by where the arguments are hidden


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
    if os.path.basename(command[0]) in _INTERPRETERS and len(command) > 1:
        command = command[1:]
    return tools.read([*_ALIASES.get(os.path.basename(command[0]), command[:1]), *command[1:]])


def _cwd(pid: int) -> str:
    return readings.process(pid, "cwd")["cwd"] or ""


def builds(gated_pids: Collection[int]) -> list[Build]:
    """The topmost heavy processes that are not under one of `gated_pids`. Empty where a sandbox hides them."""
    found = readings.processes("ppid", "name", "cmdline", "uids", "username", "create_time", "status")
    table = {pid: info for pid, info in found.items() if info["status"] != readings.ZOMBIE}
    heavy = {pid: call for pid, info in table.items() if (call := _call(info["name"], info["cmdline"])) and call.heavy}

    def is_covered(pid: int) -> bool:
        line = [pid]
        while line[-1] in table and table[line[-1]]["ppid"] not in line:
            line.append(table[line[-1]]["ppid"])
        return any(each in gated_pids for each in line) or any(each in heavy for each in line[1:])

    return [
        Build(pid, call.label, info["username"], info["uids"].real == os.getuid(), info["create_time"], _cwd(pid))
        for pid, call in heavy.items()
        if (info := table[pid])["uids"] and info["create_time"] and not is_covered(pid)
    ]
