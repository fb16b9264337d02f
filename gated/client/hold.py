"""A hold: a job whose command is a process that runs already. `gatectl acquire` becomes this program.

It waits like any call, and then leaves a fork behind: the hold's process. That keeps the entries whole, and releases
when it is asked to or the watched process ends. Calls under the watched one are nested in the hold.
"""

import os
import time

from gated import GateError, host, text
from gated.client import call, request
from gated.client.options import Options
from gated.client.progress import Progress
from gated.client.queue import Ending, QueueClient
from gated.client.signals import Signals, detach
from gated.folders import bell, devices, faults, files, meter, receipts, records
from gated.folders.gate import Gate
from gated.folders.release import release
from gated.host.tree import Tree
from gated.lean import replace, suppress
from gated.rules.holder import Running

_POLL_S = 0.2
_UPKEEP_S = 1.0
FINISHED = "finished"  # as the reason for a release: whatever still builds is not this call's


class _Watched:
    def __init__(self, pid: int, signals: Signals) -> None:
        self.pid, self.signals, self._stamp = pid, signals, host.start_time_now()

    def lives(self) -> bool:
        return host.lives(self.pid, self._stamp)

    def ready(self) -> tuple[int, ...]:
        if not self.lives():
            raise GateError(f"pid {self.pid} is not running, so there is nothing to hold for")
        return (self.pid,)

    def dismiss(self) -> None:
        """Nothing was forked."""


def acquire(options: Options, gate: Gate) -> Ending:
    os.umask(0o077)
    gate.prepare()
    hold_id = request.new_id()
    if not options.tool_call:  # `gatectl release` undoes only what `gatectl acquire` has done
        receipts.issue(gate, hold_id, options.watched)
    job, policy = call.arrive(options, gate, hold_id)
    job = replace(job, shells_cpu_s=sum(cost.cpu_s for pid in job.shells if (cost := host.cost(pid))))
    if odd := [member for _, members in job.need.pools for member in members if not member.isprintable()]:
        raise GateError(f"the pool member {odd[0]!r:.60} cannot be passed on as NAME=value; rename it")
    watched, progress = _Watched(options.watched, Signals()), Progress(quiet=options.quiet)
    watched.ready()
    queue = call.enter(job, ["acquire", job.origin.label, *job.need.possible_locks], policy, progress, watched.signals)
    if ending := call.wait(queue, watched, progress, options):
        return ending
    holder = queue.entries.holding
    assert holder
    try:
        queue.started()
        _pass_on(queue, holder)
        _leave_behind(queue, holder, watched, options)
    except (OSError, GateError):
        queue.entries.release()
        queue.changed("leave")
        queue.close()
        raise
    return Ending("held", 0)


def _pass_on(queue: QueueClient, holder: Running) -> None:
    """Tells later steps what they need to know. The id, only if they can't find the hold by their ancestry."""
    found = request.pool_variables(holder) | queue.lease.pass_on(queue.job)
    if holder.job.watched not in holder.job.relations.lineage:
        found["GATE_JOB"] = holder.job.id
    lines = os.fsencode("".join(f"{name}={value}\n" for name, value in found.items()))
    try:
        files.write_all(1, lines)
        if lines and (path := os.environ.get("GITHUB_ENV")):
            with open(path, "ab") as file:
                file.write(lines)
    except OSError as error:
        raise GateError(f"cannot pass on {', '.join(found)}: {text.cause(error)}") from error


def _leave_behind(queue: QueueClient, holder: Running, watched: _Watched, options: Options) -> None:
    """Returns once the fork is out of the caller's group, which the end of the step may kill."""
    detached, told = os.pipe()
    if watched.signals.fork() == 0:
        try:
            os.chdir("/")
            detach(queue.entries.bell.fd, *queue.fds, *filter(None, [queue.gate.in_use_fd]))
            watched.signals.restore()
            watched.signals = Signals()
            outcome, loss = _hold(queue, holder, watched, options)
            if loss:  # first, so that a step finds either the hold or the word that it was lost
                receipts.record_loss(queue.gate, holder.job, holder.claim.start_time, loss)
            _release(queue, holder, outcome, watched.signals)
        except Exception as error:  # it has no stderr
            faults.report(queue.gate, "hold", f"the process of hold {queue.job.id} crashed: {error!r}")
        finally:
            os._exit(0)
    os.close(told)
    os.read(detached, 1)


def _hold(queue: QueueClient, holder: Running, watched: _Watched, options: Options) -> tuple[str, str]:
    """Returns how it ended and, if its steps may be going on without it, why."""
    entries, signals = queue.entries, watched.signals
    until_s = holder.claim.started_s + (options.max_run_s or float("inf"))
    tree: Tree | None = None
    upkeep_at_s = 0.0
    is_released = False
    while watched.lives() or options.is_still_building(holder):
        rings = dict(entries.bell.answer())
        is_released = is_released or bell.RELEASE in rings or options.is_over(holder)
        if rings.get(bell.RELEASE) == FINISHED or (is_released and not options.is_still_building(holder)):
            return "released", ""
        if bell.FORCE in rings or any(map(signals.is_deadly, signals.take())):
            return "cancelled", rings.get(bell.FORCE) or "its process was ended by a signal"
        if time.monotonic() >= until_s:
            return "max-run", f"it reached its --max-run of {text.span(until_s - holder.claim.started_s)}"
        if (term := queue.lease.term) and term.must_stop:
            if term.stop_those_in(queue.gate, holder):
                return "lapsed", term.cause
        elif bell.LAPSE in rings:  # the lease of a key that it has borrowed
            return "lapsed", rings[bell.LAPSE]
        queue.link.receive()
        queue.lease.report_death(queue.job)  # which `gatectl` then shows
        if bell.LOOK in rings or time.monotonic() >= upkeep_at_s:
            upkeep_at_s = time.monotonic() + _UPKEEP_S
            with suppress(OSError, GateError, ImportError):  # a full disk or a reinstall must not end the hold
                entries.beat()
                entries.mend()
                if queue.must_measure_itself():
                    meter.measure(queue.gate, holder, tree := meter.trace(queue.gate, holder, tree))
        signals.sleep([entries.bell.fd, *queue.link.fds], _POLL_S)
    steps_may_go_on = holder.job.watched not in holder.job.relations.lineage  # they know it by its id
    return "released", f"pid {watched.pid}, which it lasted for, has ended" if steps_may_go_on else ""


def end_without_its_process(gate: Gate, hold: Running, outcome: str, status: int, loss: str = "") -> bool:
    """A hold outlasts its own process if that is killed, since the steps go on. Says whether it ended."""
    if records.is_locked(gate, hold.name) or not records.read_held(gate, hold.name):
        return False
    if loss:
        receipts.record_loss(gate, hold.job, hold.claim.start_time, loss)
    release(gate, hold)
    records.log_run(gate, hold, outcome, status=status, **records.sampled_cost(gate, hold.name))
    files.remove_folder(f"{gate.jobs}/{hold.name}")
    return True


def _release(queue: QueueClient, holder: Running, outcome: str, signals: Signals) -> None:
    cost = records.sampled_cost(queue.gate, holder.name)
    status = {"released": 0, "max-run": 124}.get(outcome, 143)

    def log() -> None:
        records.log_run(queue.gate, holder, outcome, status=status, **cost)

    with suppress(OSError):  # the disk is full
        devices.note_a_use(queue.gate, holder)
    queue.entries.release()
    for step in queue.last_steps(log, signals, time.monotonic() - holder.claim.started_s):
        step()
