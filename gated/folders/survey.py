"""One look at the folders: who holds what and who waits, with the dead cleared away."""

from __future__ import annotations

import os

from gated import GateError, host
from gated.folders import entries, files, kept, keys, records
from gated.folders.entries import Entry
from gated.folders.gate import Gate
from gated.lean import TYPE_CHECKING, suppress
from gated.rules import admission
from gated.rules.admission import Verdict
from gated.rules.job import Job, is_name

if TYPE_CHECKING:
    from collections.abc import Container, Iterator, Mapping

_MOST_ASKED = 16


class Survey:
    """Reads the holders at once, and the line only as far as it is asked for.

    Holders come first. A job that starts in between is then seen as a waiter, which reserves what it needs, or is
    missed; and a claim made on such a view fails when the claimer looks again.

    Clearing away the dead is a courtesy, so an observer that may not write still sees right.
    """

    def __init__(
        self, gate: Gate, known: Mapping[str, Job] | None = None, alive: Container[str] = (), own: Job | None = None
    ) -> None:
        self.gate = gate
        self._known = known or {}  # waiters' records never change
        self._alive = alive  # jobs that need no test
        self._locks: dict[str, list[str]] = {}
        self._names: list[str] = []
        self.skipped = 0  # by `verdicts_up_to`
        self._tickets: list[str] | None = None
        self._just_found_away = False  # then its neighbours may well be suspended too
        self._looker = ""
        self._asked: set[str] = set()
        self._signers: dict[str, str] = {}
        self._ticket_of: dict[str, str] | None = None
        self._own = own or Job()  # the looker's claim, which it need not read back
        self._held = {job.name: job for job in self._read_held()}
        self.holders = list(self._read_slots())
        self.holders += self._held.values()

    def _read_held(self) -> Iterator[Job]:
        for name in filter(is_name, files.names(self.gate.held)):
            job = self._own if name == self._own.name else records.read(f"{self.gate.held}/{name}")
            if job and not (job.gone or job is self._own or name in self._alive or records.lives(self.gate, job)):
                job = self._bury(job)
            if job:
                job.started_s = job.started_s or job.arrived_s
                yield job

    def _bury(self, job: Job) -> Job | None:
        with suppress(OSError):
            return records.bury(self.gate, job)
        return job.but(gone=True, slots=0)

    def _read_slots(self) -> Iterator[Job]:
        """Yields the Bash holders. Ours are counted by their records, which a Bash gate cannot remove."""
        own = {f"{entries.SLOT}{number}" for number in self._own.numbers}
        for name in files.names(self.gate.slots):
            # A Bash gate hides an entry under another name while it makes up its mind about it.
            if name.startswith((entries.SLOT, entries.REAPED)) and name not in own:
                with Entry(f"{self.gate.slots}/{name}") as entry:
                    job = self._occupant(entry)
                if job and name.removeprefix(entries.SLOT).isdecimal():
                    job.numbers = tuple(sorted((*job.numbers, int(name.removeprefix(entries.SLOT)))))
                if job and job.damaged:
                    job.slots = max(1, len(job.numbers))
                if job and job.bash:
                    yield job.but(started_s=job.arrived_s, away=False)

    def _occupant(self, entry: Entry) -> Job | None:
        job = self._held.get(entry.name)
        if entry.name and (job is None or job.gone):  # it has only just claimed, or has lost its record, or is dead
            job = records.stand_in(entry.name).but(space=entry.space, pid=entry.pid, pids=entry.pids)
            job.started_s, job.stamp = job.arrived_s, host.stamp_of(entry.made_at)
            job = self._held.setdefault(job.name, job) if records.lives(self.gate, job) else None
        elif not entry.name and entry.fd is not None:
            job = entry.bash_holder()
        if job is None:
            self._discard(entry)
        return job

    def _discard(self, entry: Entry) -> None:
        try:
            entry.discard()
        except OSError as error:
            if entry.path.startswith(self.gate.slots) and os.access(self.gate.jobs, os.W_OK):  # then nobody can
                raise GateError(f"cannot clear the dead slot {entry.path}: {error.strerror}; remove it") from error

    def line(self) -> Iterator[Job]:
        """The waiters in serving order: ours by rank, and each Bash gate right behind all lower tickets.

        That is where it believes itself to be, so it never waits for a job that waits for it.
        """
        tickets = self._list_tickets()[::-1]  # before the jobs, so that every signer is in that list or has left
        self._names = names = sorted(files.names(self.gate.jobs))
        ahead = set(names)
        for name in [*names, ""]:
            while tickets and self._signer(tickets[-1]) not in ahead:
                if job := self._bash_waiter(tickets.pop()):
                    yield job
            ahead.discard(name)
            if is_name(name) and (job := self._waiter(name)):
                yield job

    def _list_tickets(self) -> list[str]:
        if self._tickets is None:
            self._tickets = entries.numbered(self.gate.queue, entries.TICKET)
        return self._tickets

    def _signer(self, ticket: str) -> str:
        if ticket not in self._signers:
            self._signers[ticket] = entries.signer(ticket)
        return self._signers[ticket]

    def _bash_waiter(self, ticket: str) -> Job | None:
        name = self._signer(ticket)
        if name and (name in self._alive or records.is_locked(self.gate, name)):
            return None
        with Entry(ticket) as entry:
            if entry.name and records.is_locked(self.gate, entry.name):
                return None  # signed since the first glance
            job = None if entry.name or entry.fd is None else entry.bash_holder()
            if job is None:
                self._discard(entry)
        return job

    def _waiter(self, name: str) -> Job | None:
        if name in self._held:
            return None
        path = f"{self.gate.jobs}/{name}/waiting"
        if not (os.path.exists(path) if name in self._alive else files.is_locked(path)):
            if not records.is_locked(self.gate, name) and files.age_s(f"{self.gate.held}/{name}") is None:
                with suppress(OSError):
                    kept.bury(self.gate, name)
            return None
        job = self._known.get(name) or records.read(path)
        if job:
            unanswered_s = records.unanswered_s(self.gate, name)
            job.away = unanswered_s > records.ANSWER_S
            self._just_found_away |= job.away and unanswered_s < 4 * records.ANSWER_S
            job.barred = self.barring(job)
        return job

    def barring(self, job: Job) -> tuple[Job, ...]:
        """Who holds the job's keys, besides the running jobs of this gate: scripts, other gates, the dead."""
        if not job.keys:
            return ()
        if job.lock_dir not in self._locks:
            self._locks[job.lock_dir] = []
            with suppress(PermissionError, NotADirectoryError):  # its own claim will report that
                self._locks[job.lock_dir] = keys.listing(job.lock_dir)
        found = []
        for key in job.keys:
            for path in keys.matching(self._locks[job.lock_dir], key):
                with keys.Lock(path) as lock:
                    holder = self._held.get(lock.job_name)
                    running = holder and not (holder.gone or holder.damaged)
                    if not running and os.path.lexists(path):
                        found.append(lock.holder(key))
        return tuple(found)

    def verdicts(self, limit: int, paused: bool) -> Iterator[tuple[Job, Verdict]]:
        return admission.admit(self.holders, self.line(), limit, paused)

    def verdicts_up_to(self, own: Job, limit: int, paused: bool, depth: int) -> Iterator[tuple[Job, Verdict]]:
        """Those as far as `own`. A job that needs only slots fares as any before it that is short of them, so past
        `depth` the rest of the line is skipped. Otherwise a long line would be read once for each job in it.
        """
        self._looker = own.name
        needs_only_slots = own.slots and not (own.locks or own.pools)
        for count, (job, verdict) in enumerate(self.verdicts(limit, paused), 1):
            yield job, verdict
            if job.name == own.name:
                return
            is_short = verdict.kind in (admission.SLOTS, admission.PAUSED) and not (verdict.near or job.bash)
            is_deep = count >= max(depth, _MOST_ASKED * self._just_found_away)
            if is_deep and is_short and needs_only_slots and own.name in self._names:
                self.skipped = self._names.index(own.name) - self._names.index(job.name) - 1
                yield own, Verdict(verdict.kind)
                return

    def ticket_of(self, job: Job) -> str:
        if self._ticket_of is None:
            self._ticket_of = {self._signer(ticket): ticket for ticket in self._list_tickets()}
        return self._ticket_of.get(job.name, "")

    def tend(self, job: Job, verdict: Verdict) -> bool:
        """Does for a waiter what it can't do while it is suspended, and asks whether a waiter in its way is.

        Says whether it asked, for then someone must come back for the answer.
        """
        if not verdict.ticketed and not job.bash and (ticket := self.ticket_of(job)):
            entries.drop(ticket, job.name)
        blocker = verdict.blocker
        if not blocker or blocker.started_s or blocker.bash:
            return False
        ask_too = self._just_found_away and len(self._asked) < _MOST_ASKED and job.name != self._looker and not job.bash
        for name in (blocker.name, job.name) if ask_too else (blocker.name,):
            if name not in self._asked:
                self._asked.add(name)
                records.ask(self.gate, name)
        return True
