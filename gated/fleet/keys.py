"""A job's side of its fleet keys: it starts a keeper when its verdict calls for one, and dismisses it."""

import os
import select
import socket

from gated import GateError
from gated.fleet import config
from gated.fleet.term import Term, dependants, report_crash
from gated.folders import faults, records
from gated.folders.gate import Gate
from gated.lean import Callable, suppress
from gated.rules.job import Job
from gated.rules.share import Share
from gated.rules.verdict import Verdict
from gated.rules.waiter import Lease

_REVOKE_S = 2.0  # after that, the keeper goes on trying by itself
_MOST_CRASHES = 3  # of one call's keepers


class FleetKeys:
    what_is_kept = "place on this machine"  # by a call that times out. It loses its place at etcd

    def __init__(self, gate: Gate, fork: Callable[[], int], detach: Callable[[int], None]) -> None:
        self._gate, self._fork, self._detach, self._config = gate, fork, detach, config.require()
        self.term: Term | None = None  # while there is a keeper
        self.fds: list[int] = []  # the keeper stays at least as long as anyone has these open
        self._locks: tuple[str, ...] = ()
        self._pid = self._borrowed_fence = 0
        self._crashed: set[int] = set()  # the pids of the keepers that have died

    def report_death(self, job: Job) -> str:
        """Reports that the keeper has died, and returns the message once. In an orderly end, the term ends first."""
        if not self.term or self._pid in self._crashed or not _has_spoken(self.fds, 0) or self.term.has_ended:
            return ""
        self._crashed.add(self._pid)
        if (lease := records.read_lease(self._gate, job.name)) and lease.fatal:  # it has said why itself
            return lease.fault
        message = f"the keeper of job {job.id}'s fleet keys has died"
        faults.report(self._gate, "keeper", message)
        return message

    def check(self, job: Job) -> None:
        """Raises what the keeper cannot get past."""
        if (lease := records.read_lease(self._gate, job.name)) and lease.fatal:
            raise GateError(f"did not run: {lease.fault}")

    def follow(self, job: Job, verdict: Verdict) -> bool:
        """Queues for the keys that the verdict names, and no others. Says whether that changed its keeper."""
        locks = verdict.fleet
        self.report_death(job)
        self.check(job)
        if len(self._crashed) >= _MOST_CRASHES:
            raise GateError(
                f"did not run: the keeper of its fleet keys died {_MOST_CRASHES} times; run `gatectl doctor`"
            )
        if locks == self._locks and not (self.term and (self.term.has_ended or _has_spoken(self.fds, 0))):
            return False
        self.give_back(job)
        if locks:
            self._start(job, locks)
        return True

    def _start(self, job: Job, locks: tuple[str, ...]) -> None:
        ours, theirs = (each.detach() for each in socket.socketpair())
        caller = os.getpid(), os.getpgrp(), os.getsid(0)
        self.term, self.fds, self._locks = Term(self._config), [ours], locks
        self._pid = self._fork()
        if self._pid == 0:
            try:
                self._detach(theirs)
                os.chdir("/")
                self._keep(job, self.term, theirs, caller)
            finally:
                os._exit(0)
        os.close(theirs)

    def _keep(self, job: Job, term: Term, talk: int, caller: tuple[int, int, int]) -> None:
        try:
            from gated.fleet.keeper import Keeper

            Keeper(self._gate, job, self._locks, self._config, term).keep(talk, caller)
        except Exception as error:  # it has no stderr, and a waiter must not start keeper after keeper
            fault = str(error) if isinstance(error, GateError) else report_crash(self._gate, job, error)
            records.write_lease(self._gate, job.name, Lease(fault=fault, fatal=True))
        finally:
            records.ring(self._gate, job.name)

    @property
    def may_start(self) -> bool:
        """This goes by the present keeper's word, since a verdict may be about an earlier one."""
        return not self.term or (bool(self.term.fence) and self.term.is_fresh)

    def note_whom_it_borrows_from(self, share: Share) -> None:
        """Call this before the claim, since the lenders may end right after it."""
        leases = (records.read_lease(self._gate, name) for name in share.related)
        self._borrowed_fence = max((int(each.fence) for each in leases if each and each.fence.isdecimal()), default=0)

    def pass_on(self, job: Job) -> dict[str, str]:
        """Returns the command's variables.

        A call that has borrowed all its keys passes on the fence that came with them.
        """
        fence = self.term.fence if self.term else self._borrowed_fence
        if not self.term:
            with suppress(OSError):  # the gate folder was removed, or the disk is full
                records.write_lease(self._gate, job.name, Lease(fence=str(fence)))
        return {"GATE_FENCE": str(fence)} if fence else {}

    def dismiss(self) -> None:
        """This is apart from `give_back`, so that other work can be done while etcd answers."""
        for fd in self.fds:
            with suppress(OSError):  # the keeper has gone
                os.write(fd, b".")

    def give_back(self, job: Job) -> None:
        self.dismiss()
        for fd in self.fds:
            if _has_spoken([fd], _REVOKE_S) and _has_hung_up(fd):
                self._stop_the_unkept(job)
            os.close(fd)
            with suppress(ChildProcessError):  # it was reaped as an orphan, or this is a hold's fork
                os.waitpid(self._pid, os.WNOHANG)
            with suppress(OSError):  # the job's folder has gone
                records.write_lease(self._gate, job.name, None)
        self.term, self.fds, self._locks = None, [], ()

    def _stop_the_unkept(self, job: Job) -> None:
        """If the keeper died before it ended the term, nobody would renew for the borrowers, or stop them."""
        if self.term and not self.term.has_ended:
            self.term.end()
            with suppress(OSError):  # the gate folder was removed
                found = dependants(self._gate, {job.name}, self._locks)
                self.term.enforce(self._gate, [each for each in found if {*self._locks} & {*each.share.borrowed_keys}])


def _has_spoken(fds: list[int], patience_s: float) -> bool:
    """The keeper speaks, or hangs up, only when it has done with the job."""
    return bool(select.select(fds, [], [], patience_s)[0])


def _has_hung_up(fd: int) -> bool:
    with suppress(ConnectionResetError):  # it left the dismissal unread
        return not os.read(fd, 1)
    return True
