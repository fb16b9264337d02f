"""The client's side of the queue. It talks to the daemon, or else works through the gate folder alone."""

import os

from gated import GateError, host
from gated.client.lease import lease_for
from gated.client.link import Link
from gated.client.signals import Signals, detach
from gated.folders import bell, faults, files
from gated.folders.own_entries import OwnEntries
from gated.folders.policy import Policy
from gated.folders.scheduler import Scheduler
from gated.lean import Callable, Value, suppress

INSTANT_S = 0.05
_BRIEF_S = 0.25  # a fork and SQLite would cost a briefer job more than it cost, so its note waits for others
_BATCH = 200


class Ending(Value):
    """How a job left."""

    outcome: str  # the history's word for it
    status: int  # negative for a signal
    message: str = ""
    keep: bool = False  # its place in the queue


def on_request(verb: str, message: str) -> Ending:
    return Ending({bell.REPLACE: "replaced", bell.LAPSE: "lapsed"}.get(verb, "cancelled"), 143, message)


class QueueClient:
    def __init__(self, entries: OwnEntries, policy: Policy, signals: Signals) -> None:
        self.entries, self.policy, self.gate, self.job = entries, policy, entries.gate, entries.job
        self.link = Link(self.gate, self.job.name)
        self.lease = lease_for(self.job, self.gate, signals)
        self.scheduler = Scheduler(policy, self.job)  # for when the daemon does not answer

    @property
    def fds(self) -> list[int]:
        """Returns what a fork must keep open to stand in for the job."""
        return [self.entries.lock_fd, *self.link.fds, *self.lease.fds]

    def started(self) -> None:
        self.entries.leave_line()
        relations, holder = self.job.relations, self.entries.holding
        # A start frees nothing. It matters only to a pipeline's stages, and to a call with `--if-busy skip`.
        if relations.reads or relations.writes or self.job.need.named or (holder and holder.share.related):
            self.changed("start")
        else:
            self.link.tell("start")

    def changed(self, op: str) -> None:
        """Tells the daemon. If that does not answer, it wakes the waiters whom the change concerns."""
        if op == "leave":
            self.lease.dismiss()
        with suppress(OSError, GateError):  # the others will look again by themselves
            self.link.receive()  # which notices a daemon that is gone
            self.link.tell(op)
            if self.link.answering:
                return
            if files.names(self.gate.jobs) in ([], [self.job.name]):
                bell.ring(self.gate.daemon_bell)
            else:
                self.scheduler.announce()

    def must_measure_itself(self) -> bool:
        """The daemon measures all jobs. Without one, each job measures its own processes."""
        has_just_joined = self.link.join()
        return not (has_just_joined or self.link.answering)

    def last_steps(self, log: Callable[[], None], signals: Signals, run_s: float) -> list[Callable[[], None]]:
        """Returns what a job does once it has released. The next job is told first, since it is waiting."""
        return [lambda: self.changed("leave"), log, self.close, lambda: self.file_notes(signals, run_s)]

    def close(self) -> None:
        self.link.close()
        self.lease.give_back(self.job)
        with suppress(OSError):  # what can't be removed is cleared away by others once the flock is free
            self.entries.close()

    def file_notes(self, signals: Signals, run_s: float) -> None:
        """Moves the notes of ended jobs into the history in the background, when there is no daemon to do it."""
        gate = self.gate
        if host.confined() or gate.has_daemon():
            return
        with suppress(OSError):  # there are too many processes, and the notes can wait
            if (run_s >= _BRIEF_S or len(files.names(gate.done)) >= _BATCH) and signals.fork() == 0:
                try:
                    detach()
                    from gated.history import intake

                    if intake.is_due(gate):
                        intake.absorb(gate, warn=lambda _: None)  # `gatectl doctor` finds what was set aside
                except (OSError, GateError, ImportError):
                    pass  # the notes stay, and `gatectl history` names the cause
                except Exception as error:
                    faults.report(gate, "history", f"filing the history crashed: {error!r}")
                finally:
                    os._exit(0)
