"""The renicing of a long job, so that quick jobs and the owner's own work go first.

A priority cannot be raised again, and a server keeps the one that it started with. Watchman even refuses to start at
a low one. Almost any program may start a server, through a recipe or a script. So by default only the programs that do
the computing are lowered. A `nice` that the owner has set spares only the tools that are known to start servers.
"""

import time

from gated import host, tools
from gated.folders.policy import Policy
from gated.host.tree import Tree
from gated.lean import Value
from gated.rules.share import Size
from gated.tools.workers import is_worker

BUSY_CPU_S = 2.0  # a quick job is lowered too, once it has used this much CPU time
_COMPILING_S = 2.0  # after one compiler has started, the next may at any moment
_EAGER_S = 0.1  # between two looks for it


class Priority(Value):
    nice: int = 0
    utility: bool = False  # macOS's class, which also binds the threads that ignore nice


def at_start(command: list[str], size: Size, policy: Policy) -> Priority:
    """`nice` can follow once a quick job has proved busy, but macOS's class can be given only now."""
    starts_servers = tools.works_elsewhere(command) or tools.read(command).runs_a_program
    may_be_lowered = is_worker(command[0], command) or (policy.has_set_nice and not starts_servers)
    is_clamped = policy.values["qos"] == "utility" and not starts_servers
    return Priority(policy.nice if may_be_lowered and not size.is_quick else 0, is_clamped)


class Lowering:
    """It is repeated, since new compilers start, and under root Swift's threads raise their priority again."""

    def __init__(self, policy: Policy, *, spares_the_command: bool) -> None:
        self._policy, self._lowers_all = policy, policy.has_set_nice and not spares_the_command
        self._tree: Tree | None = None
        self._eager_until_s = 0.0
        self._is_stopped = False
        self.due_s = float("inf")  # when to `repeat`

    def apply(self, tree: Tree) -> None:
        """Lowers the priority of a job that has just been traced."""
        self._tree, nice, now_s = tree, self._policy.nice, time.monotonic()
        if nice and not self._is_stopped and sum(host.lower_priority(pid, nice) for pid in self._chosen(tree)):
            self._eager_until_s = now_s + _COMPILING_S
        self.due_s = now_s + _EAGER_S if now_s < self._eager_until_s else float("inf")

    def stop(self) -> None:
        self._is_stopped = True

    def repeat(self) -> None:
        self.due_s = float("inf")  # in case this fails
        if self._tree and self._tree.trace():
            self.apply(self._tree)

    def _chosen(self, tree: Tree) -> set[int]:
        lines = {pid: (name, host.arguments(pid) or []) for pid in tree.members if (name := host.name_of(pid))}
        if self._lowers_all:
            return tree.members.keys() - tree.under(pid for pid in lines if tools.working_elsewhere(*lines[pid]))
        return tree.under(pid for pid in lines if is_worker(*lines[pid]))
