"""Which processes are a job's. Stopping, measuring and releasing all go by this.

They are the command and its descendants, less the servers. A server has left for a session of its own that has no
terminal, as Gradle's daemon and sccache do. Other jobs use it too, so neither it nor anything under it is the job's.
A nested call's guardian passes for one, and so lives to clear up after that call.

A process whose parent has ended shows no descent. It is known by any of these:

- an earlier trace found it;
- it is in a group or a session that one of the job's processes made;
- gate-run has adopted it, which only Linux allows;
- it is an orphan in a session that gate-run leads;
- it has the job's GATE_JOB.

The caller's own group says nothing, since the rest of a pipeline is in it too.

Where a sandbox refuses the list of all processes, only the caller's group and those already known are searched.
"""

import os

from gated import host
from gated.host.process import Process
from gated.lean import Iterable, Iterator, Value, signal, suppress
from gated.rules.life import REUSE_SLACK_S

_FREEZE_ROUNDS = 10


class Root(Value):
    """Where a job's processes come from."""

    job_id: str
    wrapper: int  # the pid of gate-run
    group: int  # gate-run's
    session: int
    command: int
    since: float  # a stamp from after the command's fork, and before its exec


class Tree:
    def __init__(self, root: Root) -> None:
        self._root = root
        self.members = {root.command: root.since}  # each with a stamp, which tells it from a later owner of the pid
        self.blind = False  # the last trace may have missed some, so no members is no proof of none
        self._circles = {root.command}  # the ids of the groups and sessions that they have made
        self._strangers: set[int] = set()  # a trace skips them, which makes it cheap

    def dump(self) -> str:
        """What the traces have found, as a line for `load`."""
        members = (f"{pid}:{since}" for pid, since in self.members.items())
        return f"{' '.join(members)}/{' '.join(map(str, sorted(self._circles)))}"

    def load(self, line: str) -> None:
        members, circles = line.split("/")
        self.members = {int(pid): float(since) for pid, since in (each.split(":") for each in members.split())}
        self._circles = set(map(int, circles.split()))

    def trace(self) -> bool:
        """Brings `members` up to date, and says whether there are any."""
        # The members come before the list, which then has whatever one of them forked just before it ended.
        table, hidden = self._review()
        listed = self._list()
        self._strangers &= listed
        for pid in listed - self._strangers - table.keys():
            if process := host.inspect(pid):
                table[pid] = process
        self._circles = {each for each in self._circles if each in self.members or not self._is_reused(each)}
        ours = self._select(table)
        self.members = hidden | {pid: table[pid].started for pid in sorted(ours) if not table[pid].zombie}
        # macOS does not tell a zombie's session, so it may have been a server's first process.
        placed = (table[pid] for pid in ours if table[pid].session or not self._root.session)
        made = {each for process in placed for each in (process.group, process.session)}
        self._circles = (made | ours & {self._root.command}) - {0, self._root.group, self._root.session}
        # Look again at one whose parent ended just now, and at a server of ours, which may be about to open a terminal.
        settled = (self._strangers | table.keys() | {0}) - ours - {self._root.wrapper}
        self._strangers |= {pid for pid in table.keys() - ours if table[pid].parent in settled}
        return bool(self.members)

    def _list(self) -> set[int]:
        listed = host.pids()
        self.blind = listed is None
        if listed is None:
            listed = [pid for group in {self._root.group, *self._circles} for pid in host.group_pids(group) or ()]
        return set(listed)

    def _review(self) -> tuple[dict[int, Process], dict[int, float]]:
        """Drops the members that have ended. Returns the rest: those that can be inspected, and those that can't."""
        table, hidden = {}, {}
        for pid, since in self.members.items():
            process = host.inspect(pid)
            if process and process.started <= since + REUSE_SLACK_S:
                table[pid] = process
            elif not process and host.lives(pid, since):
                hidden[pid] = since
        self.members = {pid: process.started for pid, process in table.items()} | hidden
        return table, hidden

    @staticmethod
    def _is_reused(circle: int) -> bool:
        """For a group or session whose leader is no member. Its id is free for another once it is empty."""
        leader = host.inspect(circle)
        return leader is not None and not leader.zombie

    def _select(self, table: dict[int, Process]) -> set[int]:
        root, wrapper = self._root, host.inspect(self._root.wrapper)
        adopter = root.wrapper if wrapper and wrapper.started <= root.since else None
        leads = root.session == root.wrapper and (not wrapper or adopter is not None)
        below: dict[int, list[int]] = {}
        led: dict[int, list[int]] = {}
        for pid, process in table.items():
            below.setdefault(process.parent, []).append(pid)
            for leader in {process.group, process.session} - {pid}:
                led.setdefault(leader, []).append(pid)

        def is_server(process: Process) -> bool:
            # A session that has had a terminal stays the job's: it loses that when the master's holder is stopped.
            return not (process.terminal or process.session in (0, root.session) or process.session in self._circles)

        def is_ours(pid: int, process: Process) -> bool:
            if process.group in self._circles or process.session in self._circles:
                return True
            if process.session != root.session:  # on a terminal, where the session's leader decides
                return process.session == pid and process.parent == adopter
            return (
                process.parent == adopter
                or (leads and _is_orphan(process))
                or host.variable(pid, "GATE_JOB") == root.job_id
            )

        # An older process is no descendant, even as gate-run's child: a shell may fork a `tee` and then exec gate-run.
        young = {pid: each for pid, each in table.items() if each.started + host.TICK_S > root.since}
        candidates = young | {pid: table[pid] for pid in self.members if pid in table}
        shared = set(_spread((pid for pid, each in candidates.items() if is_server(each)), [below], set()))
        found = (pid for pid, each in candidates.items() if pid not in shared and is_ours(pid, each))
        ours = _spread([*(self.members.keys() & table.keys()), *found], [below, led], shared)
        return {pid for pid in ours if not is_server(table[pid])}

    def send(self, *numbers: int) -> None:
        """Sends each signal to all. They stand still meanwhile, so that nobody forks between the trace and a signal."""
        frozen: set[int] = set()
        self._strangers.clear()  # since one of their pids may have been reused between two traces
        try:
            for _ in range(_FREEZE_ROUNDS):
                self.trace()
                if not (new := self.members.keys() - frozen):
                    break
                frozen |= new
                _kill(new, signal.SIGSTOP)
            for number in numbers:
                _kill(self.members, number)
        finally:
            _kill(frozen, signal.SIGCONT)  # also one that became a server just as it was frozen


def _spread(seeds: Iterable[int], links: list[dict[int, list[int]]], avoided: set[int]) -> Iterator[int]:
    """The seeds, and all that the links lead to from them."""
    pending, passed = list(seeds), set(avoided)
    while pending:
        if (pid := pending.pop()) not in passed:
            passed.add(pid)
            pending += [each for link in links for each in link.get(pid, ())]
            yield pid


def _is_orphan(process: Process) -> bool:
    parent = host.inspect(process.parent)
    return parent is not None and parent.session != process.session


def _kill(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)
