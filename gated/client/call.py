"""One call of gate-run, from its options to its status."""

import os
import time

from gated import GateError, host, launch, settings, text
from gated.client import pipeline, priority, request
from gated.client.command import Command, Start
from gated.client.guardian import Guardian
from gated.client.options import Options
from gated.client.progress import Progress, say, say_error
from gated.client.queue import Ending, QueueClient
from gated.client.running import Run
from gated.client.signals import Signals
from gated.client.waiting import Starter, Waiting
from gated.folders import files, kept, receipts, records
from gated.folders.gate import Gate, refusal
from gated.folders.own_entries import OwnEntries
from gated.folders.policy import Policy
from gated.folders.scan import Scan
from gated.folders.unheard import Notice
from gated.lean import Callable, digest, replace, suppress
from gated.rules.job import Job
from gated.rules.names import make_name
from gated.rules.snapshot import Snapshot

_NOTABLE_WAIT_S = 1.0


class Forks:
    """The command's process and its guardian. They are forked near the front of the queue, or before the claim."""

    def __init__(self, start: Start, queue: QueueClient, signals: Signals) -> None:
        self._start, self._queue, self.signals = start, queue, signals
        self.command: Command | None = None
        self.guardian: Guardian | None = None
        self._lock_fd = -1
        self._has_company = host.has_children()  # before any fork of its own

    def ready(self) -> tuple[int, int]:
        """Returns their pids. Forks anew if either has died during the wait, or the flock is a new one."""
        has_died = (self.command and self.command.poll() is not None) or (
            self.guardian and self.guardian.report_death()
        )
        if has_died or self._lock_fd != self._queue.entries.lock_fd:
            self.dismiss()
        try:
            self.command = self.command or Command(self._start, self.signals)
            self.guardian = self.guardian or Guardian(
                self._queue, self.command, self.signals, has_company=self._has_company
            )
        except BlockingIOError as error:
            raise GateError("cannot fork: there are too many processes; end some, or raise `ulimit -u`") from error
        self._lock_fd = self._queue.entries.lock_fd
        host.adopt_orphans()  # before the command can have any
        return self.command.pid, self.guardian.pid

    def dismiss(self) -> None:
        if self.guardian:
            self.guardian.dismiss()
            self.guardian.reap()
        if self.command and not self.command.started:
            self.command.discard()
        self.command = self.guardian = None


def call(options: Options, proceed: Callable[[Options, Gate], Ending] | None = None) -> int:
    """Returns the status, which is negative for a signal."""
    gate = Gate(settings.gate_dir())
    try:
        ending = (proceed or _run)(options, gate)
    except OSError as error:
        raise refusal(gate, error) from error
    if ending.message:
        say_error(ending.message)
    return ending.status


def arrive(options: Options, gate: Gate, job_id: str) -> tuple[Job, Policy]:
    gate.prepare()
    gate.lock_in_use_file()
    policy = Policy(gate)
    policy.require_values()
    return request.job_of(options, policy, job_id), policy


def wait(queue: QueueClient, starter: Starter, progress: Progress, options: Options) -> Ending | None:
    """Returns None once the job holds its share. Otherwise it has left the queue."""
    try:
        with progress:
            ending = Waiting(queue, starter, progress, options).wait()
    except Exception:
        _give_up(queue, starter, keep=False)
        raise
    if ending:
        if queue.job.relations.writes and ending.outcome != "interrupted":  # Ctrl-C reaches the whole pipeline
            with suppress(OSError):  # the gate folder has been removed
                pipeline.stop_the_readers(queue.gate, queue.job, options.load_s)
        _give_up(queue, starter, keep=ending.keep)
        records.log_end(
            queue.gate, queue.entries.job, ending.outcome, status=ending.status, quick_s=queue.policy.quick_s
        )
    return ending


def _run(options: Options, gate: Gate) -> Ending:
    umask = os.umask(0o077)
    launch.undo_locale()
    job, policy = arrive(options, gate, request.new_id())
    if not options.has_placeholder(options.command[0]):
        _refuse_a_typo(options.command[0], job, gate)
    if job.relations.reads and job.need.possible_locks:
        pipeline.let_the_writers_go_first(gate, job, options.load_s)
    signals, progress = Signals(), Progress(quiet=options.quiet)
    queue = enter(job, options.command, policy, progress, signals)
    forks = Forks(Start(options.command, job.origin.cwd, umask), queue, signals)
    notice, last_word = Notice(f"{job.origin.label} in {job.origin.cwd}", _command_digest(job, options.command)), ""
    try:
        notice.put("did not run: it was killed while it waited for its turn. Run it again, with more time")
        ending = wait(queue, forks, progress, options)
        if not ending:
            notice.put(cut_short := _cut_short(time.monotonic() - job.arrived_s))
            run = _start(queue, forks, options)
            ending = run.run()
            last_word = cut_short if run.was_signalled else ""
        last_word = ending.message or last_word
        return ending
    finally:
        notice.close(last_word)


def _cut_short(waited_s: float) -> str:
    """Returns what to say if the command is killed from outside. A time limit spent on waiting looks like a hang."""
    if waited_s < _NOTABLE_WAIT_S:
        return ""
    return (
        f"it was killed before its end, after it had first waited {text.span(waited_s)} for its turn. "
        "If a time limit did that, it need not have hung: run it again, with more time"
    )


def _start(queue: QueueClient, forks: Forks, options: Options) -> Run:
    assert queue.entries.holding and forks.command and forks.guardian
    variables = request.variables(queue.entries.holding, options)
    variables |= queue.lease.pass_on(queue.job)
    at_start = priority.at_start(options.command, queue.entries.holding.share.size, queue.policy)
    members = request.members(queue.entries.holding)
    for name in dict.fromkeys(options.device_pools):
        say(f"the test runs on the simulator {members[name]}, from the pool {name}")
    forks.command.start(variables, members, at_start)
    return Run(queue, forks.guardian, forks.signals, options, lacks_gate_job=not variables["GATE_JOB"])


def _refuse_a_typo(program: str, job: Job, gate: Gate) -> None:
    """The lookup that counts comes after the wait. This one spares that wait to a call that could only fail."""
    try:
        launch.find(program)
    except GateError:
        from gated.client.lookup import may_be_in_the_making

        if not may_be_in_the_making(program, job, gate):
            launch.find(program)  # the job that was building it may have finished just now


def enter(job: Job, command: list[str], policy: Policy, progress: Progress, signals: Signals) -> QueueClient:
    """Takes a rank: the present time, or the one that was kept for this command."""
    if policy.fixes_the_limit:
        limit, source = policy.limit(Snapshot(job.arrived_s))
    else:
        limit, source = policy.limit(Scan(policy.gate).snapshot)
    if files.names(policy.gate.receipts):
        lost = receipts.callers(receipts.listing(policy.gate, receipts.LOST), job.relations)
        progress.notices += [f"{each.lost}. This step runs without it" for each in lost]
    if policy.fault:
        progress.notices.append(f"{policy.fault}; the daemon's last good settings apply")
    if (wanted := policy.variables.get("slots", limit)) != limit and not job.relations.parent_id:
        progress.notices.append(f"IOS_GATE_MAX={wanted} is overruled: the limit is {limit}, from {source}")
    command_digest = _command_digest(job, command)
    rank_ns = time.monotonic_ns()
    rank_ns = min(rank_ns, kept.take(policy.gate, command_digest) or rank_ns)  # a rank of an earlier boot may lie ahead
    return QueueClient(
        OwnEntries(policy.gate, replace(job, name=make_name(rank_ns, job.id, command_digest), limit=limit)),
        policy,
        signals,
    )


def _command_digest(job: Job, command: list[str]) -> str:
    """By this a later try finds what an earlier one has left. It is short, so that it says little about a password."""
    return digest("\0".join([job.origin.cwd, *command]), 3)


def _give_up(queue: QueueClient, starter: Starter, *, keep: bool) -> None:
    with suppress(OSError):  # what can't be removed is cleared away by others once the flock is free
        queue.entries.give_up(keep=keep)
    queue.changed("leave")
    starter.dismiss()
    queue.close()
