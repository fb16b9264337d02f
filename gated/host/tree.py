"""The process tree of a job. Stopping, measuring and releasing all go by it.

They are the command and its descendants, less the servers, which other jobs use too, and all that is under those.

A process that has left for a session of its own, with no terminal, is detached. It is the job's while the parent that
forked it lives in the job, as a test runner's browsers are. Once that parent has ended it is a server, as sccache is,
unless the job is being stopped. So is what `gated.tools.servers` lists, and so are the forks of a nested call, which
live to clear up after that call.

A process whose parent has ended shows no descent. It is known by any of these:

- an earlier trace found it;
- it is in a group or a session that one of the job's processes made;
- it has the job's GATE_JOB;
- gate-run has adopted it, which only Linux allows, or it is an orphan in a session that gate-run leads. Neither proves
  anything if the caller's shell had started other work before it became gate-run.

A hold's processes are what its shells have started since it began.

The caller's own group says nothing, since the rest of a pipeline is in it too.

Where a sandbox refuses the list of all processes, only the caller's group and those already known are searched.
"""

import os

from gated import host
from gated.host.process import Process
from gated.lean import Any, Iterable, Iterator, Value, signal, suppress
from gated.rules.liveness import REUSE_SLACK_S
from gated.tools import servers

_FREEZE_ROUNDS = 10
_UNTRACED_S = 2.0  # a process that is older has been traced since its start


class Root(Value):
    """Where a job's processes come from."""

    job_id: str
    wrapper: int  # the pid of gate-run
    group: int  # gate-run's
    session: int
    command: int
    since: float  # a start time from after the command's fork, and before its exec
    has_company: bool = False  # gate-run had children from its start
    shells: tuple[int, ...] = ()  # for a hold: from the one that asked for it up to the watched process


class Tree:
    def __init__(self, root: Root) -> None:
        self._root = root
        # Each has a start time, which tells it from a later owner of the pid.
        self.members = dict.fromkeys((root.command, *root.shells), root.since)
        self.servers: dict[int, float] = {}  # all that it has started and that are no members, with their stamps
        self.is_ending = False  # from now on a detached process stays the job's, even without its parent
        self._was_ending = False  # at the last trace
        self.blind = False  # the last trace may have missed some, so no members is no proof of none
        self._groups = {root.command}  # the ids of the groups and sessions that they have made
        self._detached: set[int] = set()  # the ids of the sessions of those that are detached
        self._has_company = root.has_company
        self._parents: dict[int, int] = {}
        self._strangers: set[int] = set()  # a trace skips them, which makes it cheap

    def dump(self) -> dict[str, Any]:
        """Returns what the traces have found, as plain data for `load`."""
        return {
            "members": list(self.members.items()),
            "groups": sorted(self._groups),
            "detached": sorted(self._detached),
            "has_company": self._has_company,
        }

    def load(self, data: dict[str, Any]) -> None:
        self.members, self._has_company = dict(data["members"]), data["has_company"]
        self._groups, self._detached = set(data["groups"]), set(data["detached"])

    def under(self, pids: Iterable[int]) -> set[int]:
        """Returns these, and the members that descended from them at the last trace."""
        below: dict[int, list[int]] = {}
        for pid, parent in self._parents.items():
            below.setdefault(parent, []).append(pid)
        return set(_spread(pids, [below], set()))

    def trace(self) -> bool:
        """Brings `members` up to date, and says whether there are any."""
        # The members come before the list, which then has whatever one of them forked just before it ended.
        table, hidden = self._review()
        listed = self._list()
        self._strangers &= listed
        for pid in listed - self._strangers - table.keys():
            if process := host.inspect(pid):
                table[pid] = process
        self._groups = {each for each in self._groups if each in self.members or not self._is_reused(each)}
        ours = self._select(table)
        self._parents = {pid: table[pid].parent for pid in ours}
        self.members = hidden | {pid: table[pid].started for pid in sorted(ours) if not table[pid].zombie}
        self._groups = self._groups_made_by(ours, table)
        self._note_the_strangers(ours, table)
        return bool(self.members)

    def _groups_made_by(self, ours: set[int], table: dict[int, Process]) -> set[int]:
        """Returns the groups and sessions that these are in, but for the caller's own."""
        root = self._root
        groups = {root.command} if root.command in ours else set()  # it may be about to make one
        for process in (table[pid] for pid in ours):
            # macOS does not tell a zombie's session, so it may have been a server's first process.
            if process.session or not root.session:
                groups |= {process.group, process.session}
        return groups - {0, root.group, root.session}

    def _note_the_strangers(self, ours: set[int], table: dict[int, Process]) -> None:
        """A process is a stranger for good once its parent is known to be none of the job's either.

        If its parent has ended just now, or is the job's, the next trace looks again. A server that the job has
        started may be about to open a terminal, and so become a member.
        """
        others = table.keys() - ours
        foreign_parents = (self._strangers | others | {0}) - ours - {self._root.wrapper}
        self._strangers |= {pid for pid in others if table[pid].parent in foreign_parents}

    def _list(self) -> set[int]:
        listed = host.pids()
        self.blind = listed is None
        if listed is None:
            listed = [pid for group in {self._root.group, *self._groups} for pid in host.group_pids(group) or ()]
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
    def _is_reused(group: int) -> bool:
        """This concerns a group or session whose leader is no member. Its id is free for another once it is empty."""
        leader = host.inspect(group)
        return leader is not None and not leader.zombie

    def _select(self, table: dict[int, Process]) -> set[int]:
        root = self._root
        below: dict[int, list[int]] = {}
        led: dict[int, list[int]] = {}
        for pid, process in table.items():
            below.setdefault(process.parent, []).append(pid)
            for leader in {process.group, process.session} - {pid}:
                led.setdefault(leader, []).append(pid)
        # An older process is no descendant, even as gate-run's child: a shell may fork a `tee` and then exec gate-run.
        young = {pid for pid, each in table.items() if each.started + host.TICK_S > root.since}
        older = table.keys() - young - self.members.keys()
        candidates = {pid: table[pid] for pid in table.keys() - older}
        seeds = [*(self.members.keys() & table.keys()), *(() if root.shells else self._orphans(candidates, table))]
        links = [below] if root.shells else [below, led]  # a shell's group has its earlier work too
        # A session that has had a terminal stays the job's: it loses that when the master's holder is stopped.
        attached = {0, root.session, *(table[pid].session for pid in root.shells if pid in table)}
        attached |= self._groups - self._detached
        detached = {pid for pid, each in candidates.items() if not (each.terminal or each.session in attached)}
        related = set(_spread(seeds, links, older))
        listed = self._listed_servers(candidates, related, detached)
        sessions = self._kept_sessions(table)
        self._was_ending = self.is_ending
        while True:
            left = {pid for pid in detached if table[pid].session not in sessions}
            shared = set(_spread(listed | left, [below], set()))
            ours = set(_spread(seeds, links, shared | older))
            awaited = {pid for pid in detached - listed - sessions if _is_awaited(pid, table, ours)}
            if not awaited:
                self.servers |= {pid: table[pid].started for pid in related - ours}
                self._detached = sessions & {table[pid].session for pid in ours}
                return ours
            sessions = sessions | awaited

    def _kept_sessions(self, table: dict[int, Process]) -> set[int]:
        """Returns the detached sessions that stay the job's without their parent, since it is being stopped.

        The trace before the stop may have caught a server as it started: it makes a session, forks, and lets the
        session's leader end. So a session with no leader and only new processes is not kept.
        """
        if not self.is_ending:
            return set()
        if self._was_ending:
            return self._detached
        old_s = host.start_time_now() - _UNTRACED_S
        lasting = (each for pid, each in table.items() if pid == each.session or each.started < old_s)
        return self._detached & {each.session for each in lasting if not each.zombie}

    def _listed_servers(self, candidates: dict[int, Process], related: set[int], detached: set[int]) -> set[int]:
        def is_listed(pid: int) -> bool:
            name, is_detached = candidates[pid].name, pid in detached
            is_suspect = is_detached or servers.may_be_one(name)
            return is_suspect and servers.is_server(name, host.arguments(pid), is_detached=is_detached)

        return set(filter(is_listed, related - {self._root.command, *self._root.shells}))

    def _orphans(self, candidates: dict[int, Process], table: dict[int, Process]) -> Iterator[int]:
        """Yields those that are the job's whoever their parent is."""
        root, wrapper = self._root, host.inspect(self._root.wrapper)
        adopter = root.wrapper if wrapper and wrapper.started <= root.since else None
        leads = root.session == root.wrapper and (not wrapper or adopter is not None)
        earlier = (table[pid] for pid in table.keys() - candidates.keys() - {root.wrapper})
        self._has_company |= any(each.session == root.session and (leads or each.parent == adopter) for each in earlier)
        if self._has_company:
            adopter, leads = None, False
        for pid, process in candidates.items():
            if process.group in self._groups or process.session in self._groups:
                yield pid
            elif process.session != root.session:  # on a terminal, where the session's leader decides
                is_adopted = process.session == pid and process.parent == adopter
                may_have_detached = not (host.ADOPTS_ORPHANS or process.terminal) and _is_orphan(process)
                if is_adopted or (may_have_detached and host.variable(pid, "GATE_JOB") == root.job_id):
                    yield pid
            elif (
                process.parent == adopter
                or (leads and _is_orphan(process))
                or host.variable(pid, "GATE_JOB") == root.job_id
            ):
                yield pid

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
            _kill(frozen, signal.SIGCONT)  # also one that became a server just as it was suspended


def _spread(seeds: Iterable[int], links: list[dict[int, list[int]]], avoided: set[int]) -> Iterator[int]:
    """Yields the seeds, and all that the links lead to from them."""
    pending, passed = list(seeds), set(avoided)
    while pending:
        if (pid := pending.pop()) not in passed:
            passed.add(pid)
            pending += [each for link in links for each in link.get(pid, ())]
            yield pid


def _is_awaited(pid: int, table: dict[int, Process], ours: set[int]) -> bool:
    """Says whether it leads a session, and the parent that forked it lives in the job.

    A nested gate-run is the parent only of its own forks, and of the orphans that it has adopted.
    """
    process = table[pid]
    if process.session != pid or process.zombie or process.parent not in ours or table[process.parent].zombie:
        return False
    return not is_gate_run(process.parent, table[process.parent].name)


def is_gate_run(pid: int, name: str) -> bool:
    """gate-run is a Python, so only its arguments tell. Where a sandbox hides them, any Python may be one."""
    if (arguments := host.arguments(pid)) is None:
        return name.lower().startswith(("python", "gate-run"))
    scripts = [each for each in arguments[:3] if each != "-I"][:2]
    runs_the_script = any(os.path.basename(os.path.realpath(each)) in ("gate-run", "gate-shim") for each in scripts)
    # A hold starts as `python [OPTION] -c CODE`, and that code imports the client.
    runs_the_code = any("from gated." in each for each in arguments[:4])
    return runs_the_script or runs_the_code


def _is_orphan(process: Process) -> bool:
    parent = host.inspect(process.parent)
    return parent is not None and parent.session != process.session


def _kill(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)
