"""One job's own entries: it alone makes them, mends them and, unless it is killed, removes them."""

from __future__ import annotations

import fcntl
import os
import time

from gated import host, wire
from gated.folders import entries, files, kept, keys, records
from gated.folders.bell import Bell
from gated.folders.gate import Gate
from gated.folders.policy import Policy
from gated.folders.survey import Survey
from gated.lean import suppress
from gated.rules import admission
from gated.rules.job import KEY, Job
from gated.text import fold


class Place:
    def __init__(self, gate: Gate, job: Job) -> None:
        self.gate = gate
        self.job = job
        self.folder = f"{gate.jobs}/{job.name}"
        self.token = keys.new_token()
        self.holding: Job | None = None  # the job with its grant
        self.shown_pid = 0  # what Bash gates see in its slots
        self._state = "waiting"
        self._ticket = ""
        self._pinned: list[int] = []
        self._missing_keys: set[str] = set()
        self.lock_fd, self.bell = self._enter()

    def _enter(self) -> tuple[int, Bell]:
        """Makes the job's folder under a hidden name, so that nobody sees it without its flock."""
        draft = f"{self.gate.jobs}/.draft.{os.urandom(6).hex()}"
        os.mkdir(draft, 0o700)
        opened = []
        try:
            opened.append(files.create_open(f"{draft}/{self._state}", wire.pack(self.job.record())))
            fcntl.flock(opened[0], fcntl.LOCK_EX)
            bell = Bell(f"{draft}/bell")
            opened.append(bell.fd)
            os.rename(draft, self.folder)
        except OSError:
            for fd in opened:
                os.close(fd)
            files.remove_folder(draft)
            raise
        return opened[0], bell

    def check_in(self) -> bool:
        """Shows that the job is awake. Says whether its folder had vanished, and had to be made again."""
        with suppress(FileNotFoundError):
            os.utime(f"{self.folder}/{self._state}")
            if self.bell.is_at(f"{self.folder}/bell"):
                files.unlink(f"{self.folder}/{records.ASKED}")
                return False
        self.gate.prepare()
        files.remove_folder(self.folder)
        old_lock, old_bell = self.lock_fd, self.bell
        self.lock_fd, self.bell = self._enter()
        os.close(old_lock)
        old_bell.close()
        return True

    @property
    def has_ticket(self) -> bool:
        return bool(self._ticket)

    def show(self, ticketed: bool) -> None:
        """Takes or returns a ticket, by which Bash gates know to wait behind this job."""
        if self._ticket and not (ticketed and entries.signer(self._ticket) == self.job.name):
            entries.drop(self._ticket, self.job.name)
            self._ticket = ""
        if ticketed and not self._ticket:
            number = int(["0", *entries.numbered(self.gate.queue, entries.TICKET)][-1].rpartition(".")[2])
            while not self._ticket:
                number += 1
                path = f"{self.gate.queue}/{entries.TICKET}{number}"
                self._ticket = path if entries.claim(path, self.job, self.job.pid) else ""

    def step_aside(self) -> None:
        """Reserves nothing until the next check-in."""
        self.show(False)
        records.set_note(self.gate, self.job.name, records.ASKED, "0")

    def claim(self, members: tuple[str, ...], policy: Policy, pids: tuple[int, ...]) -> bool:
        """Takes all that the job needs, or nothing. `pids` starts with the command's.

        mkdir settles each slot and key, but knows nothing of nested paths or a lowered limit. So the claim is made
        visible first and checked afterwards: of two rivals, at least one sees the other and backs off.
        """
        job = self.job.granted(members).but(pids=pids, stamp=host.stamp(), started_s=time.monotonic())
        job.since = keys.utc(time.time())
        self.holding, self.shown_pid = job, pids[0]
        try:
            records.write_held(self.gate, job)
            policy.refresh()  # only now, so that whoever pauses or lowers the limit later sees this claim
            if (job.ancestors or not policy.is_closed()) and self._take(job, policy.limit([job])):
                survey = Survey(self.gate, own=job)
                others = [other for other in survey.holders if other.name != job.name]
                if admission.may_hold(job.but(barred=survey.barring(job)), others, policy.limit(survey.holders)):
                    return True
        except OSError:
            self.release()
            raise
        self.release()
        return False

    def _take(self, job: Job, limit: int) -> bool:
        wanted = min(job.slots, limit)
        for number in range(limit):
            if len(job.numbers) < wanted and entries.claim(self._slot(number), job, self.shown_pid):
                job.numbers += (number,)
        return len(job.numbers) == wanted and all(keys.claim(job, key, self.token, self.gate.root) for key in job.keys)

    def _slot(self, number: int) -> str:
        return f"{self.gate.slots}/{entries.SLOT}{number}"

    def leave_line(self) -> None:
        """From here on, the job is no waiter, even once it has released."""
        self._state = "running"
        with suppress(FileNotFoundError):
            os.rename(f"{self.folder}/waiting", f"{self.folder}/running")
        self.show(False)

    def mend(self) -> None:
        """Puts back whatever a cleaner, or a Bash gate that could not see the pid, took from a running job."""
        job = self.holding
        assert job
        self.check_in()
        record = records.read(f"{self.gate.held}/{job.name}")
        if record is None or record.damaged or record.gone:
            self.gate.prepare()
            records.write_held(self.gate, record := job)
        self._mend_keys(job, record)
        for path in map(self._slot, job.numbers):
            with entries.Entry(path) as entry:
                if entry.pid and (entry.name or entry.pid != self.shown_pid):
                    continue  # whole, or another's by now
                if entry.name == job.name or entry.pid == self.shown_pid:
                    entry.discard()
            self.gate.prepare()
            entries.claim(path, job, self.shown_pid)

    def _mend_keys(self, job: Job, record: Job) -> None:
        """Only those missing twice running: `gatectl recover --force` removes the folder first, then the record's."""
        held = [key for key in job.keys if KEY + fold(key) in record.locks]
        missing = {key for key in held if not os.path.lexists(keys.path_of(job, key))}
        for key in missing & self._missing_keys:
            keys.claim(job, key, self.token, self.gate.root)
        self._missing_keys = missing

    def beat(self) -> None:
        for key in self.job.keys:
            keys.beat(keys.path_of(self.job, key), self.token)

    def show_pid(self, pid: int) -> None:
        """For when the job may outlast its command."""
        self.shown_pid = pid
        for path in entries.signed_by(self.gate.slots, self.job.name):
            entries.repoint(path, self.job.name, pid)

    def release_quickly(self) -> None:
        """Freeing a file is most of the cost of removing it. An open one is freed later, by `close`."""
        slots = entries.signed_by(self.gate.slots, self.job.name)
        paths = [f"{self.gate.held}/{self.job.name}"]
        paths += [slot + name for slot in slots[:1] for name in ("", "/pid")]
        paths += [keys.path_of(self.job, key) + name for key in self.job.keys[:1] for name in ("", "/owner")]
        for path in paths:
            with suppress(OSError):
                self._pinned.append(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        try:
            self._release(slots)
        except OSError:  # those may have been the last descriptors
            self._unpin()
            self.release()

    def _unpin(self) -> None:
        while self._pinned:
            os.close(self._pinned.pop())

    def release(self) -> None:
        self._release(entries.signed_by(self.gate.slots, self.job.name))

    def _release(self, slots: list[str]) -> None:
        """The record goes last: if the job is killed on the way, it tells others what to clear away."""
        for path in slots:
            entries.drop(path, self.job.name)
        for key in self.job.keys:
            keys.release(keys.path_of(self.job, key), self.token)
        files.unlink(f"{self.gate.held}/{self.job.name}")
        self.holding = None

    def give_up(self, *, keep: bool) -> None:
        """Leaves the line without running."""
        if keep:
            with suppress(FileNotFoundError):
                os.utime(f"{self.folder}/waiting")
            kept.keep(self.gate, self.job.name)
        files.unlink(f"{self.folder}/waiting")
        self.show(False)

    def close(self) -> None:
        self._unpin()
        try:
            files.remove_folder(self.folder)
        finally:
            os.close(self.lock_fd)
            self.bell.close()
