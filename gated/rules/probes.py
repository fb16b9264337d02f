"""The failure detector for waiters: whom to send a liveness probe, and whether a timeout is final.

A waiter that is stopped by Ctrl-Z keeps its reservations, and cannot say that it is stopped. So when only other waiters
keep a call out, those get a probe. `admit` passes over any that leaves it unanswered.

A call gives up only when something is really in its way. While a probe is open, or a claim may yet roll back, its
deadline is extended by OVERTIME_S.
"""

from gated.rules.admission import Admission
from gated.rules.request import Request
from gated.rules.resources import Resources
from gated.rules.share import Share
from gated.rules.snapshot import Snapshot
from gated.rules.timing import OVERTIME_S, SLOW_POLL_S
from gated.rules.verdict import Go, Refusal, Unresponsive, WaitsForFleetKey, WaitsForPipeline
from gated.rules.waiter import BashWaiter, Waiter

_SLOW_ANSWER_S = 0.5  # A waiter that has not answered after this long may be stopped.
_MOST_PROBED = 32


class Probes:
    def __init__(self, snapshot: Snapshot, admission: Admission) -> None:
        self.behind_a_starter: set[str] = set()  # the waiters that lack what a waiter ahead has just been granted
        self.slow_to_answer: set[str] = set()
        self._admission, self._now_s = admission, snapshot.now_s
        self._has_an_unsettled_claim = any(holder.unsettled for holder in snapshot.holders)
        self._responsive: list[Waiter] = []
        self._suspects: dict[str, Waiter] = {}
        self._unsure: set[str] = set()  # the waiters of which it is not yet known whether anything is in their way
        self._left_by_the_holders: Resources | None = None

        for request in admission.requests:
            if isinstance(admission.reasons[request.name], Unresponsive):
                continue
            self._responsive.append(request.waiter)
            if snapshot.silence_s(request.waiter) > _SLOW_ANSWER_S:
                self.slow_to_answer.add(request.name)
            self._examine(request)

    @property
    def await_an_answer(self) -> bool:
        return bool(self.slow_to_answer or self._admission.unproven_skips)

    def to_send(self) -> list[Waiter]:
        suspects = [*self._suspects.values(), *self._admission.unproven_skips.values()]
        if self.slow_to_answer:  # Whoever stopped one waiter may have stopped others too.
            suspects += self._responsive[:_MOST_PROBED]
        due = {}
        for waiter in suspects:
            if not (waiter.asked_s or isinstance(waiter, BashWaiter)):
                due[waiter.name] = waiter
        return list(due.values())

    def must_give_up(self, waiter: Waiter) -> bool:
        reason = self._admission.reasons[waiter.name]
        if isinstance(reason, Refusal):
            return waiter.name in self._admission.replaced or waiter.name not in self._admission.unproven_skips
        if isinstance(reason, Go | Unresponsive):
            return False
        deadline_s = waiter.job.deadline_s
        if waiter.name in self._unsure or waiter.name in self.behind_a_starter or self._has_an_unsettled_claim:
            deadline_s += OVERTIME_S
        return self._now_s >= deadline_s

    def _examine(self, request: Request) -> None:
        reason = self._admission.reasons[request.name]
        if isinstance(reason, WaitsForFleetKey):
            has_an_answer = bool(reason.by or reason.fault)
            is_paused = request.heeds_a_pause and self._admission.inventory.capacity.pause  # Then etcd is not asked.
            if not (has_an_answer or is_paused):
                self._unsure.add(request.name)
            return
        ahead = self._admission.waiters_ahead.get(request.name)
        if not ahead or isinstance(reason, Go):
            return
        if isinstance(reason, WaitsForPipeline) or self._fits_beside_the_holders(request):
            for other in ahead:
                if other.name != request.name:
                    self._probe_if_due(request.waiter, other)

    def _fits_beside_the_holders(self, request: Request) -> bool:
        """Says whether only other waiters are in its way."""
        if self._left_by_the_holders is None:
            self._left_by_the_holders = Resources(self._admission.inventory)
        return isinstance(self._left_by_the_holders.offer(request), Share)

    def _probe_if_due(self, waiter: Waiter, ahead: Waiter) -> None:
        """`ahead` keeps `waiter` out. It gets a probe unless it has been seen awake lately."""
        if isinstance(ahead, BashWaiter):
            if not ahead.job.pid:  # A ticket that is half made or half removed may be anyone's.
                self._unsure.add(waiter.name)
            return
        if isinstance(self._admission.reasons[ahead.name], Go):
            self.behind_a_starter.add(waiter.name)
        lately_s = self._now_s - SLOW_POLL_S
        if self._now_s >= waiter.job.deadline_s:  # Then any answer since the deadline will do.
            lately_s = waiter.job.deadline_s
        if ahead.last_awake_s < lately_s:
            self._unsure.add(waiter.name)
            self._suspects[ahead.name] = ahead
