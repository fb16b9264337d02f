"""The lease renewer, called the keeper. This detached fork queues at etcd for one job, and sends its heartbeats.

Its main thread never waits for the network. It tells the gate what the other threads have heard, in the job's folder.
"""

import os
import select
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from threading import Thread

from gated import GateError, host
from gated.fleet.config import Config
from gated.fleet.etcd import NOT_FOUND, Etcd, Refused, Unreachable
from gated.fleet.term import Term, dependants, now_s, report_crash
from gated.fleet.ticket import Entry, Expired, Ticket
from gated.folders import records
from gated.folders.gate import Gate
from gated.host.tree import Root, Tree
from gated.lean import replace
from gated.rules.holder import Running, Tag
from gated.rules.job import Job
from gated.rules.waiter import Lease

_TICK_S = 0.1
_FIRST_ANSWER_S = 8.0  # enough for an election and a suspended member, and less than a waiter's overtime


class Keeper:
    def __init__(self, gate: Gate, job: Job, locks: tuple[str, ...], config: Config, term: Term) -> None:
        self._gate, self._job, self._config, self._term = gate, job, config, term
        self._etcd = Etcd(config)
        self._ticket = Ticket(self._etcd, config, job, locks)
        self._heard = Lease(locks)
        self._names = {job.name}
        self._news, self._tell = os.pipe()
        self._since_s = now_s()

    def keep(self, talk: int, caller: tuple[int, int, int]) -> None:
        """Keeps the lease until the job is done or dead, and no call that has borrowed a key is left."""
        self._start(self._queue)
        is_done = has_answered = False
        while not (is_done and not self._users()):
            if is_done and not has_answered:  # which spares gate-run its wait for this process's end
                has_answered = True
                with suppress(OSError):  # it has gone
                    os.write(talk, b".")
            ready = select.select([self._news] if is_done else [self._news, talk], [], [], _TICK_S)[0]
            if self._news in ready:
                os.read(self._news, 256)
            is_done = is_done or talk in ready or self._must_give_way()
            with suppress(OSError):  # the disk is full, or the gate folder is being removed
                if not is_done:
                    self._publish()
                if self._heard.held and self._term.must_stop:
                    self._stop(caller)
        self._leave()

    def _start(self, work: Callable[..., None], *arguments: str) -> None:
        def run() -> None:
            try:
                work(*arguments)
            except Expired:
                self._term.end()
            except Exception as error:
                fault = str(error) if isinstance(error, GateError) else report_crash(self._gate, self._job, error)
                self._heard = replace(self._heard, fault=fault, fatal=True)
            os.write(self._tell, b".")

        Thread(target=run, daemon=True).start()

    def _queue(self) -> None:
        rank = 0
        while not (self._heard.held or self._term.has_ended):
            try:
                if not rank:
                    rank = self._enter()
                revision, ahead = self._ticket.look(rank)
            except Unreachable as error:
                if self._heard.by:  # or else a call that tries once would give up over an election
                    self._heard = replace(self._heard, fault=str(error))
                time.sleep(_TICK_S)
                continue
            heard = Lease(self._heard.locks, f"{rank:020}")
            if not ahead:
                self._term.grant(revision)
                self._heard = replace(heard, fence=str(revision))
                return
            lock, line = next(iter(ahead.items()))
            self._heard = replace(heard, awaited=lock, by=_tag(line[0]))
            os.write(self._tell, b".")
            again_s = now_s() + _TICK_S
            if not self._etcd.await_deletion(line[-1].path, revision + 1):
                time.sleep(max(0.0, again_s - now_s()))  # a watch that fails at once must not spin

    def _enter(self) -> int:
        try:
            rank = self._ticket.enter()
        except Refused as refusal:
            if refusal.code == NOT_FOUND:
                raise Expired from refusal
            raise
        self._term.renew(self._since_s)
        if not self._term.is_fresh:  # a silent member has used it up
            self._renew_at(self._etcd.endpoints[0])
        for endpoint in self._config.endpoints:  # each by itself, so that a suspended member delays no renewal
            self._start(self._renew, endpoint)
        return rank

    def _renew(self, endpoint: str) -> None:
        due_s = self._since_s + self._term.step_s
        while not self._term.has_ended:
            time.sleep(max(_TICK_S, due_s - now_s()))
            with suppress(Unreachable, Refused):  # the term runs out unless another member answers
                due_s = self._renew_at(endpoint) + self._term.step_s

    def _renew_at(self, endpoint: str) -> float:
        """Returns when it asked."""
        sent_s = now_s()
        self._ticket.renew(endpoint)
        self._term.renew(sent_s)
        return sent_s

    def _publish(self) -> None:
        lease = self._heard
        if not (lease.rank or lease.fatal) and now_s() > self._since_s + _FIRST_ANSWER_S:
            lease = replace(lease, fault=f"{self._etcd.trouble}; `gatectl doctor` may say more", fatal=True)
        elif lease.rank and not lease.fatal and not self._term.is_fresh:
            lease = replace(lease, fault=self._etcd.trouble)
        if lease != (records.read_lease(self._gate, self._job.name) or Lease(lease.locks)):
            records.write_lease(self._gate, self._job.name, lease)
            records.ring(self._gate, self._job.name)

    def _must_give_way(self) -> bool:
        """A waiter that is suspended would hold up every machine, and one whose lease has ended must start again."""
        if not (self._heard.held or self._term.has_ended) or records.read_held(self._gate, self._job.name):
            return False
        process = host.inspect(self._job.pid)
        if process and process.stopped and os.path.exists(f"{self._gate.jobs}/{self._job.name}/waiting"):
            self._term.end()  # before the look at the holders: a claim is made visible first, and then asks the term
        return self._term.has_ended

    def _users(self) -> list[Running]:
        """A hold's nested calls must be stopped for a lapse, but only borrowers keep a good lease alive."""
        found, locks = dependants(self._gate, self._names, self._heard.locks), {*self._heard.locks}
        return [each for each in found if self._heard.held and (self._term.must_stop or locks & {*each.locks})]

    def _stop(self, caller: tuple[int, int, int]) -> None:
        self._term.enforce(self._gate, users := self._users())
        for own in (each for each in users if each.name == self._job.name and not each.job.is_hold):
            if self._term.must_kill:  # gate-run and its guardian may both be gone
                tree = Tree(Root(own.job.id, *caller, own.claim.pids[0], own.claim.start_time))
                tree.trace()
                tree.send(signal.SIGKILL)

    def _leave(self) -> None:
        self._term.end()
        with suppress(OSError):  # the job's folder has gone
            records.write_lease(self._gate, self._job.name, None)
        until_s = now_s() + self._config.lease
        while now_s() < until_s:
            with suppress(Unreachable, Refused):
                self._ticket.leave()
                break
            if not self._heard.rank:  # it may never have had an answer
                break
            time.sleep(_TICK_S)


def _tag(entry: Entry) -> Tag:
    return Tag(entry.id, f"{entry.label} on {entry.host}")
