"""One reading of all the machine's processes, and what can be told from it."""

import os
import time
from collections.abc import Iterable
from functools import cached_property

from gated import host, tools
from gated.host.process import Process
from gated.tools import wrappers
from gated.tools.wrappers import SHELLS

_SAMPLE_S = 0.2
_INTERPRETERS = (*SHELLS, "python", "ruby", "node", "perl", "bun", "java")
_ALIASES = {"swift-build": ["swift", "build"], "swift-test": ["swift", "test"], "swift-run": ["swift", "run"]}
# Where the arguments are hidden, these names are enough. To macOS, swift-build and swift-test are swift-package.
_ONLY_BUILDS = {"xcodebuild": ["xcodebuild"], "swift-package": ["swift", "build"], **_ALIASES}
_KNOWN = {*tools.TOOLS, *tools.STARTERS, *wrappers.LAUNCHERS, *_ALIASES}
_INLINE_CODE = ("-c", "-e", "--eval", "-p")
_VALUED = ("-W", "-X", "-cp", "-classpath", "-r", "--require", "--import", "--add-opens", "--add-exports")


class Processes:
    """It is empty where a sandbox hides them."""

    @cached_property
    def table(self) -> dict[int, Process]:
        return host.table() or {}

    @cached_property
    def lines(self) -> dict[int, list[str]]:
        """Returns each one's arguments. npm replaces its own with one title."""
        found = {pid: host.arguments(pid) or [] for pid in self.table}
        return {pid: line if any(line[1:]) else " ".join(line).split() for pid, line in found.items()}

    @cached_property
    def _children(self) -> dict[int, list[int]]:
        return host.children_in(self.table)

    def has(self, pid: int, started: float) -> bool:
        return pid in self.table and self.table[pid].started == started

    def tree(self, roots: Iterable[int]) -> list[int]:
        return host.descendants(roots, self._children)

    def above(self, pid: int) -> list[int]:
        """Returns its parent, that one's parent, and so on."""
        line = [pid]
        while (parent := self.table[line[-1]].parent) in self.table and parent not in line:
            line.append(parent)
        return line[1:]

    def call(self, pid: int) -> tools.Call | None:
        """Returns its call if it is a known tool's build, also as a script or a module."""
        name, line = self.table[pid].name, self.lines[pid]
        if not line:
            return tools.read(_ONLY_BUILDS[name]) if name in _ONLY_BUILDS else None
        for command in (line, line[1:]) if wrappers.name_of(line[0]) in _INTERPRETERS else (line,):
            if command and (program := wrappers.name_of(command[0])) in _KNOWN:
                call = tools.read([*_ALIASES.get(program, command[:1]), *command[1:]])
                if call.heavy and call.name != "git":  # its hooks show as builds of their own
                    return call
        return None

    def label(self, pid: int) -> str:
        """An interpreter goes by its script or module. No other argument is shown, since it may be a password."""
        name, line = host.name_of(pid) or self.table[pid].name, self.lines[pid]
        if call := self.call(pid):
            return call.label
        rest = iter(line[1:] if line and wrappers.name_of(line[0]) in _INTERPRETERS else ())
        for word in rest:
            if word in _INLINE_CODE:
                break
            if word in _VALUED:
                next(rest, "")
            elif not word.startswith(("-", "@")):
                is_a_class = name == "java" and not word.endswith(".jar")
                return word.rpartition(".")[2] if is_a_class else os.path.basename(word)
        return name


def cores_used(groups: list[list[int]]) -> list[float]:
    """Returns the cores that each group of processes uses over the next moment."""

    def used_s() -> list[float]:
        return [sum(map(host.cpu_s, group)) for group in groups]

    before, start_s = used_s(), time.monotonic()
    time.sleep(_SAMPLE_S if groups else 0)
    length_s = time.monotonic() - start_s
    return [max(0.0, now - then) / length_s for now, then in zip(used_s(), before, strict=True)]


def memory_bytes(pids: Iterable[int]) -> int:
    return sum(cost.memory_bytes for pid in pids if (cost := host.cost(pid)))
