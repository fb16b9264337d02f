"""A detector for the moment at which `cargo run` and its like have built, and start their program.

cargo, swift and Bazel become the program, by exec. Their children prove nothing: a plugin may be any program. go starts
it from a folder of its own.
"""

import os

from gated import host, tools
from gated.host.process import Process
from gated.host.tree import Tree, is_gate_run

_OTHER_NAMES = {"bazelisk": ("bazel",), "swift": ("swift-package", "swift-driver", "swift-run")}
_GOS_FOLDERS = ("/exe", "-d")  # for a program that is fresh, or from its cache


class Build:
    def __init__(self, command: list[str], command_pid: int, folders: list[str]) -> None:
        """It builds into `folders`."""
        self._tool, self._arguments = tools.read(command).name, tools.launched(command)[1:]
        self._names, self._folders = {self._tool, *_OTHER_NAMES.get(self._tool, ())}, tuple(folders)
        self._tools_pids = {command_pid}  # behind a wrapper that stays, there are more

    def is_over(self, tree: Tree) -> bool:
        processes = {pid: each for pid in tree.members if (each := host.inspect(pid)) and not each.zombie}
        lines = {pid: line for pid in processes if (line := host.arguments(pid))}  # during an exec, there is none
        self._tools_pids &= processes.keys()
        for pid, line in lines.items():
            parents = lines.get(processes[pid].parent, [""])
            if self._is_the_tools(line):
                is_a_fork = line == parents  # which is about to become a compiler
                if not is_a_fork and self._has_the_calls_arguments(line) and not self._is_nested(pid, processes, lines):
                    self._tools_pids.add(pid)
            elif pid in self._tools_pids and not is_gate_run(pid, processes[pid].name):
                return True
            elif self._is_a_wrappers(parents) and host.real_path(line[0]).startswith(self._folders):
                return True  # it had nothing to build, and was too quick to be seen as the tool
        return self._tool == "go" and any(os.path.dirname(line[0]).endswith(_GOS_FOLDERS) for line in lines.values())

    def _is_nested(self, pid: int, processes: dict[int, Process], lines: dict[int, list[str]]) -> bool:
        """Says whether another program stands between it and the tool above it, as a build script does."""
        above = []
        while (pid := processes[pid].parent) in lines:
            above.append(self._is_the_tools(lines[pid]))
        return any(above) and not above[0]

    def _has_the_calls_arguments(self, line: list[str]) -> bool:
        """They must come in their order. Swift's driver takes `run` away, and calls swift-run."""
        words = iter(line)
        return any(_plain(each) == "swift-run" for each in line[:2]) or all(each in words for each in self._arguments)

    def _is_the_tools(self, line: list[str]) -> bool:
        return _plain(line[0]) in self._names or self._is_a_wrappers(line)

    def _is_a_wrappers(self, line: list[str]) -> bool:
        """A script or a wrapper has the tool's name, and after it all the call's arguments. The program has fewer."""
        at = next((index for index, word in enumerate(line) if _plain(word) in self._names), 0)
        return at > 0 and self._has_the_calls_arguments(line[at:])


def _plain(word: str) -> str:
    """bazel-real and bazel-8.1.0-darwin-arm64 are bazel, and Nix's .cargo-wrapped is cargo."""
    name, _, rest = os.path.basename(word).lstrip(".").partition("-")
    return name if rest in ("", "real", "wrapped") or rest[0].isdigit() else f"{name}-{rest}"
