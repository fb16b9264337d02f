"""Suspends a build without changing its result: its drivers stop, and their compilers finish."""

import os

from gated import host
from gated.client.signals import Signals, close_all_but
from gated.host.tree import Tree
from gated.lean import Callable, Iterable, signal, suppress
from gated.tools import drivers


class Suspension:
    """`record` gets the pids before they are stopped, so that others can continue them if this process is killed."""

    def __init__(
        self, command: int, signals: Signals, trace: Callable[[], Tree], record: Callable[[list[int]], None]
    ) -> None:
        self._command, self._signals, self._trace, self._record = command, signals, trace, record
        self.stopped: list[int] = []
        self._anchor: _Anchor | None = None

    def begin(self) -> bool:
        """Says whether it could. It looks again afterwards, since a driver may have started a test meanwhile."""
        roles = self._roles()
        if not self._is_only_compiling(roles):
            return False
        tree = self._trace()  # before the forks, or it would take them for the job's
        self._anchor = self._anchor or _Anchor(self._signals)
        tree.own_forks |= self._anchor.pids
        self.stopped = [pid for pid, role in roles.items() if role == "driver"]
        self._record(self.stopped)
        _send(self.stopped, signal.SIGSTOP)
        roles = self._roles()
        if self._is_only_compiling(roles) and all(pid in self.stopped for pid in roles if roles[pid] == "driver"):
            return True
        self.end()
        return False

    def check(self) -> tuple[bool, bool]:
        """Whether it still holds, and whether compilers are still at work.

        `fg` continues the drivers, and a recipe's shell may go on from its compiler to a test.
        """
        roles = self._roles()
        awake = [pid for pid in self.stopped if (process := host.inspect(pid)) and not process.stopped]
        has_a_new_driver = any(pid not in self.stopped for pid in roles if roles[pid] == "driver")
        holds = not (awake or has_a_new_driver or "other" in roles.values())
        return holds, "compiler" in roles.values()

    def is_waited_for(self) -> bool:
        """Whether another build has opened a lock file that these drivers have open, as a second cargo does.

        The gate knows nothing of such a lock if that build was not called through it. It may be in a slot's holder.
        """
        own = {path for pid in self.stopped for path in host.written_files(pid) or () if path.endswith("lock")}
        if not own:
            return False
        others = (pid for pid in host.pids() or () if pid not in self.stopped)
        builds = (pid for pid in others if (each := host.inspect(pid)) and drivers.role(each.name, None) == "driver")
        return any(not own.isdisjoint(host.written_files(pid) or ()) for pid in builds)

    def end(self) -> None:
        _send(reversed(self.stopped), signal.SIGCONT)
        self.stopped = []
        if self._anchor:
            self._anchor.lift()
            self._anchor = None

    def _roles(self) -> dict[int, drivers.Role]:
        tree = self._trace()
        found: dict[int, drivers.Role] = {}
        for pid in tree.members:
            name = process.name if (process := host.inspect(pid)) else ""
            arguments = host.arguments(pid)
            if arguments or ((process := host.inspect(pid)) and not process.zombie):  # or else it has just ended
                found[pid] = drivers.role(name, arguments)
        # A shell with nothing under it is doing something by itself.
        idle = (pid for pid, role in found.items() if role == "go-between" and tree.under([pid]) == {pid})
        return found | dict.fromkeys(idle, "other")

    def _is_only_compiling(self, roles: dict[int, drivers.Role]) -> bool:
        if roles.get(self._command) != "driver" or "other" in roles.values() or "compiler" not in roles.values():
            return False
        return not any(host.has_connections(pid) for pid, role in roles.items() if role == "driver")  # a download


def _send(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):  # it has ended
            os.kill(pid, number)


class _Anchor:
    """Keeps the caller's process group from becoming an orphan, as it does at `build & disown; exit`.

    The kernel sends SIGHUP to a group that has a stopped member when no member has a parent elsewhere in the session
    any more. So a fork joins the group, and its parent is another fork outside it. Both end with their pipe.
    """

    def __init__(self, signals: Signals) -> None:
        self.pids: set[int] = set()
        self._outer, group = 0, os.getpgrp()
        if group == os.getsid(0):  # a session leader's group is an orphan from the start, and gets no such signal
            return
        (watch, self._rope), (heard, tell) = os.pipe(), os.pipe()
        self._outer = signals.fork()
        if self._outer == 0:
            try:
                close_all_but(watch, tell)
                os.setpgid(0, 0)
                if os.fork() == 0:
                    os.setpgid(0, group)
                    os.write(tell, b"%d" % os.getpid())
                    os.read(watch, 1)
                else:
                    os.close(tell)
                    os.wait()
            finally:
                os._exit(0)
        os.close(watch)
        os.close(tell)
        inner = os.read(heard, 32)
        os.close(heard)
        if not inner:
            self.lift()
            raise BlockingIOError("cannot fork")
        self.pids = {self._outer, int(inner)}

    def lift(self) -> None:
        if self._outer:
            os.close(self._rope)
            with suppress(ChildProcessError):  # it was reaped as an orphan
                os.waitpid(self._outer, 0)
