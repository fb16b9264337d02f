"""A job that has started without a slot, and is judged by what it does.

Once it has proved heavy, it stands in the line at the rank of its arrival. It is suspended while it is not its turn, if
that is safe. `gated.rules.model.Standing` has the stages.
"""

import time

from gated import host
from gated.client.asking import Asking, words
from gated.client.line import Line
from gated.client.progress import Progress
from gated.client.signals import Signals
from gated.client.suspension import Suspension
from gated.folders import kept, records
from gated.host.tree import Tree
from gated.lean import Callable, Collection, replace, suppress
from gated.rules import verdict as why
from gated.rules.model import IN_LINE, Claim, Standing
from gated.rules.verdict import Verdict
from gated.rules.waiter import Event

_CLOSELY_S = 0.1  # between two looks at its processes
_CALMLY_S = 0.5  # when they rest, or could not be suspended for a while
_EAGER_S = 2.0


def cpu_s(tree: Tree) -> float:
    return sum(map(host.cpu_s, tree.members))


class Trial(Asking):
    def __init__(self, line: Line, progress: Progress, signals: Signals, trace: Callable[[], Tree]) -> None:
        super().__init__(line, progress)
        assert line.place.holding
        self._holder, self._trace = line.place.holding, trace
        self._suspension = Suspension(self._holder.claim.pids[0], signals, trace, self._note_the_stopped)
        self._standing: Standing = ""
        self._stopped_pids = ""  # as its note has them
        self.is_over = False
        self._heavy_s = self._stopped_s = self._suspended_s = self._cpu_s = self._busy_s = 0.0
        self._look_at_s = time.monotonic() + _CLOSELY_S

    @property
    def suspended_s(self) -> float:
        """In all, so far."""
        return self._suspended_s + (time.monotonic() - self._stopped_s if self._stopped_s else 0.0)

    @property
    def claim(self) -> Claim:
        return replace(self._holder.claim, heavy_s=self._heavy_s, suspended_s=self.suspended_s)

    @property
    def counts(self) -> bool:
        """Whether it runs on as a heavy job. Until then it keeps its priority, so that its compilers finish soon."""
        is_hard_to_suspend = self._standing == "asking" and time.monotonic() > self._heavy_s + _EAGER_S
        return bool(self._heavy_s) and (self.is_over or is_hard_to_suspend)

    @property
    def due_s(self) -> float:
        in_line = (self._state.due_s, self.line.job.deadline_s) if self._standing in IN_LINE else ()
        return float("inf") if self.is_over else min([self._look_at_s, *in_line])

    def follow(self, rings: Collection[str]) -> None:
        """After each sleep. If anything goes wrong, the job runs on."""
        try:
            if not self._standing:
                self.link.receive()
                self._judge()
            if self._standing in IN_LINE:
                self._stand_in_line(rings)
        except BaseException:
            self.end()
            raise

    def end(self, *, is_cut_off: bool = False) -> None:
        """Lets the job run on without a turn."""
        if not self.is_over:
            self.is_over = True
            self._continue()
            with suppress(OSError):  # the disk is full, or the gate folder is being removed
                if is_cut_off and self._standing in IN_LINE:
                    kept.keep_started(self.line.gate, self.line.job)
                if self._standing:
                    self._leave_the_line("over")

    def _judge(self) -> None:
        if time.monotonic() < self._look_at_s:
            return
        used_s, before_s = cpu_s(self._trace()), self._cpu_s
        self._cpu_s, self._look_at_s = used_s, time.monotonic() + (_CALMLY_S if used_s == before_s else _CLOSELY_S)
        usage = records.read_usage(self.line.gate, self._holder.name)
        if used_s <= self._holder.share.size.cheap_cpu_s and replace(self._holder, usage=usage).is_light:
            return
        self._heavy_s = time.monotonic()
        self._stand("asking")
        if not self._holder.share.size.is_suspendable:
            self.end()

    def _stand_in_line(self, rings: Collection[str]) -> None:
        if time.monotonic() >= self.line.job.deadline_s:
            self.end()
            return
        self._stand(self._standing)  # a cleaner may have taken the note
        self._take(self._news(rings))
        if not self.is_over and time.monotonic() >= self._look_at_s:
            self._look_at_its_processes()

    def _take(self, happened: Event | Verdict | None) -> None:
        while happened and not self.is_over:
            happened = self._step(happened)

    def _look_at_its_processes(self) -> None:
        before, is_its_turn = self._standing, not isinstance(self._state.verdict.reason, why.Blocked)
        if self._stopped_s and self._suspension.is_waited_for():
            self.end()
            return
        if self._stopped_s:
            holds, has_compilers = self._suspension.check()
            if not holds:
                self._continue()
            self._stand("asking" if not holds else "draining" if has_compilers and self._is_busy() else "suspended")
        elif not is_its_turn and self._suspension.begin():
            self._stopped_s = self._busy_s = time.monotonic()
            self._stand("draining")
        is_eager = self._standing == "draining" or time.monotonic() < self._heavy_s + _EAGER_S
        self._look_at_s = time.monotonic() + (_CLOSELY_S if is_eager else _CALMLY_S)
        if self._standing != before:
            self.line.changed("start")
        if before == "asking" and self._stopped_s:  # it asks again, for a first progress line that is up to date
            self._state = replace(self._state, said_s=0.0)
            self._take("changed")

    def _is_busy(self) -> bool:
        """A compiler with many warnings cannot finish, since its stopped driver no longer reads them."""
        if (used_s := cpu_s(self._trace())) != self._cpu_s:
            self._cpu_s, self._busy_s = used_s, time.monotonic()
        return time.monotonic() < self._busy_s + _EAGER_S

    def _continue(self) -> None:
        self._suspension.end()
        self._suspended_s, self._stopped_s, self._stopped_pids = self.suspended_s, 0.0, ""
        self.progress.clear()

    def _note_the_stopped(self, pids: list[int]) -> None:
        self._stopped_pids = " ".join([f" {host.stamp():.2f}", *map(str, pids)])
        self._stand(self._standing)

    def _stand(self, standing: Standing) -> None:
        self._standing, note = standing, standing + self._stopped_pids
        if note != records.note(self.line.gate, self._holder.name, records.STANDING):
            self.place.note(records.STANDING, note)

    def _leave_the_line(self, standing: Standing) -> None:
        self._stand(standing)
        self.place.return_ticket()
        self.place.forget_verdict()
        self.line.changed("start")

    def _show(self, verdict: Verdict) -> None:
        self.progress.tell_notices()
        self.place.show(verdict)
        if not self._stopped_s and time.monotonic() < self._heavy_s + _EAGER_S:
            self._look_at_s = 0.0

    def _say(self, verdict: Verdict) -> None:
        if self._stopped_s:
            self.progress.show(f"suspended, and waiting at position {verdict.position}: {words(verdict)}")

    def _claim(self, verdict: Verdict) -> Event:
        assert isinstance(verdict.reason, why.Go)
        share = verdict.reason.share
        if share.unblocks:
            self.end()
        elif self.place.claim_a_turn(share, replace(self.claim, turn_s=time.monotonic()), self.line.policy):
            self.is_over = True
            self._continue()
            self._leave_the_line("")
        else:
            self._has_looked = False  # others may have been put off by the attempt
        return "won" if self.is_over else "lost"

    def _give_up(self, verdict: Verdict) -> None:
        self.end()
