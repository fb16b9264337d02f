"""A job's dealings with the line, through the daemon while it answers and through the folders otherwise."""

from __future__ import annotations

import time

from gated import GateError, host, wire
from gated.client.link import Link
from gated.folders import bell, files, kept, records
from gated.folders.place import Place
from gated.folders.policy import Policy
from gated.folders.survey import Survey
from gated.folders.wake import BASH_POLL_S, WATCH_S, ring_first, wake
from gated.lean import suppress
from gated.rules import admission
from gated.rules.admission import Verdict
from gated.rules.job import Job

HAND_OFF_S = 0.004  # for which the old job and the new one put off their tidying, to leave the command a core
_PING_S = 5.0  # a daemon that freezes tells nobody
_FAR_S = 8.0


class Turn:
    def __init__(self, place: Place, policy: Policy, link: Link) -> None:
        self.place, self.policy, self.link = place, policy, link
        self.gate, self.job = place.gate, place.job
        self.look_at_s = 0.0  # when to look again, if nobody rings
        self._announced = False

    def consider(self, *, rung: bool) -> Verdict | None:
        """The job's verdict, or None while there is none to be had."""
        now_s = time.monotonic()
        if self.place.check_in():
            self.link.ask("look")
        self.link.receive()
        self.link.join(waiting=True)
        granted = self.link.answering and self.link.verdict and self.link.verdict.kind == admission.GO
        if self.look_at_s and not granted:  # the claim does it anyway
            self.policy.refresh()
        if not self.link.answering:
            verdict = self._look()
        elif (verdict := self.link.verdict) and verdict.kind == admission.AWAY:
            verdict = self.link.verdict = None
            self.link.ask("look")
        elif verdict:
            next_s = now_s + (_PING_S if verdict.near else kept.TOUCH_S)
            due = now_s >= self.look_at_s
            if verdict.kind != admission.GO and self.look_at_s and (rung or due):
                self.link.ask("ping")
            self.look_at_s = next_s if due else min(next_s, self.look_at_s)
        return verdict

    @property
    def wake_at_s(self) -> float:
        return (self.link.answering and self.link.due_s) or self.look_at_s

    def _look(self) -> Verdict | None:
        if not self._announced:
            self._announced = True
            bell.ring(self.gate.daemon_bell)
        self.look_at_s = time.monotonic() + BASH_POLL_S
        survey = Survey(self.gate, alive=(self.job.name,))
        bash, asked = any(holder.bash for holder in survey.holders), False
        limit = self.policy.limit(survey.holders)
        for position, (job, verdict) in enumerate(survey.verdicts_up_to(self.job, limit, self.policy.is_closed(), 1)):
            asked |= survey.tend(job, verdict)
            bash |= job.bash
            if job.name != self.job.name:
                continue
            if verdict.blocker and verdict.blocker.gone and self._free(verdict.blocker):
                return self._look()
            if not ((job.barred or bash) and verdict.near):
                # Those ahead keep watch, unless they are all dead or suspended. The more there are, the less likely.
                ahead = 0 if verdict.near else position + survey.skipped
                pause_s = WATCH_S + min(ahead / 4 if asked else ahead, _FAR_S + ahead / 20)
                self.look_at_s = time.monotonic() + min(pause_s, kept.TOUCH_S)
            return None if verdict.kind == admission.AWAY else verdict
        self.place.release()  # a Bash gate has put back a slot that this job had returned
        return None

    def _free(self, remains: Job) -> bool:
        from gated.folders import recovery

        blind = host.confined() and self.gate.has_daemon()  # the daemon sees writers that a sandbox hides
        if blind or not recovery.free_paths(self.gate, remains):
            return False
        wake(self.policy)
        return True

    def rehearse(self) -> None:
        """After a fork, each page of memory is copied on its first use. This pays for that before the grant."""
        self.policy.refresh()
        self.policy.is_closed()
        job = Job.from_record(wire.unpack(wire.pack(self.job.granted(()).record())))
        admission.may_hold(job, Survey(self.gate).holders, job.limit)

    def claim(self, verdict: Verdict, pids: tuple[int, ...]) -> bool:
        if self.place.claim(verdict.members, self.policy, pids):
            return True
        self.link.verdict = None
        self._changed("look", locks=True, front=False)  # others may have been put off by the attempt
        return False

    def started(self) -> None:
        assert self.place.holding
        self.place.leave_line()
        self._changed("start", locks=False, front=True, numbers=self.place.holding.numbers)

    def finish(self) -> None:
        """Releases and wakes the next job, then keeps out of its way."""
        self.place.release_quickly()
        locks = bool(self.job.locks or self.job.pools)
        if self.link.answering or locks:
            self._changed("leave", locks=locks, front=False)
            self._make_way()
        else:
            ring_first(self.gate)
            self._make_way()
            self._changed("leave", locks=False, front=False)

    def _make_way(self) -> None:
        if files.has_entries(self.gate.queue):
            time.sleep(HAND_OFF_S)

    def give_up(self, *, keep: bool) -> None:
        if self.place.holding:
            self.place.release()
        self.place.give_up(keep=keep)
        self._changed("leave", locks=bool(self.job.locks or self.job.pools), front=True)

    def close(self) -> None:
        self.link.close()
        with suppress(OSError):
            self.place.close()

    def step_aside(self) -> None:
        self.place.step_aside()
        self._changed("look", locks=True, front=True)

    def set_brake(self, reason: str) -> None:
        with suppress(OSError):
            records.set_note(self.gate, self.job.name, records.BRAKE, reason)

    def _changed(self, op: str, *, locks: bool, front: bool, **fields: object) -> None:
        (self.link.ask if op == "look" and self.link.answering else self.link.tell)(op, **fields)
        if not self.link.answering:
            with suppress(OSError, GateError):  # they will look again by themselves
                if files.names(self.gate.jobs) == [self.job.name]:
                    bell.ring(self.gate.daemon_bell)
                else:
                    self.policy.refresh()
                    wake(self.policy, locks=locks, front=front)
