"""One call of gate-run, from its options to its status."""

from __future__ import annotations

import os
import time

from gated import GateError, host, launch, settings
from gated.client import request
from gated.client.command import Priority, Start
from gated.client.ending import Ending
from gated.client.forks import Forks
from gated.client.line import Line
from gated.client.options import Options
from gated.client.progress import Progress, say
from gated.client.running import Run
from gated.client.signals import Signals
from gated.client.waiting import Waiting
from gated.folders import kept, records
from gated.folders.gate import Gate, refusal
from gated.folders.place import Place
from gated.folders.policy import Policy
from gated.lean import digest, replace, suppress
from gated.rules.model import PATH, Holder, Job, Snapshot, Waiter, make_name


def call(options: Options) -> int:
    """Returns the status, which is negative for a signal."""
    gate = Gate(settings.gate_dir())
    try:
        ending = _call(options, gate)
    except OSError as error:
        raise refusal(gate, error) from error
    if ending.message:
        say(ending.message)
    return ending.status


def _call(options: Options, gate: Gate) -> Ending:
    umask = os.umask(0o077)
    launch.undo_locale()
    gate.prepare()
    gate.mark_in_use()
    policy = Policy(gate)
    policy.require_values()
    job = request.job_of(options, policy)
    if not options.has_placeholder(options.command[0]):
        _refuse_a_typo(options.command[0], job, gate)
    signals, progress = Signals(), Progress(quiet=options.quiet)
    line = Line(_enter(job, options.command, policy, progress), policy)
    forks = Forks(Start(options.command, job.origin.cwd, umask), line, signals)
    try:
        with progress:
            ending = Waiting(line, forks, progress, options.skip_exit).wait()
    except Exception:
        _give_up(line, forks, keep=False)
        raise
    if ending:
        _give_up(line, forks, keep=ending.keep)
        records.log_end(gate, line.job, ending.outcome, status=ending.status)
        return ending
    assert line.place.holding and forks.command
    light, heavy = line.place.holding.share.size.light, Priority(policy.nice, policy.values["qos"] == "utility")
    variables = request.variables(line.place.holding, options.command)
    if not variables["GATE_JOB"]:  # then nothing else would find an orphan, so take no chances
        host.adopt_orphans()
    forks.command.start(variables, request.members(line.place.holding), Priority() if light else heavy)
    return Run(line, forks, options.max_run_s, unmarked=not variables["GATE_JOB"]).run()


def _refuse_a_typo(program: str, job: Job, gate: Gate) -> None:
    """The lookup that counts comes after the wait. This one spares that wait to a call that could only fail."""
    try:
        launch.find(program)
    except GateError:
        if not _may_be_in_the_making(program, job, gate):
            launch.find(program)  # again, since its maker may have finished and left meanwhile


def _may_be_in_the_making(program: str, job: Job, gate: Gate) -> bool:
    """Whether a job that has one of this call's locks, or is in line for it, could be building the program.

    A path's lock explains what is missing inside it. A key says nothing of where its holder writes, so it explains any
    program that is given by path.
    """
    from gated.folders.scan import Scan
    from gated.rules.locks import Locks

    snapshot = Scan(gate).snapshot
    places = [PATH + host.real_path(path) for path in launch.places(program)]
    others: list[Holder | Waiter] = [*snapshot.holders, *snapshot.line]
    for other in others:
        theirs = other.locks if isinstance(other, Holder) else other.job.need.locks
        taken = Locks()
        taken.add(other, theirs)
        shared = [lock for lock, _ in taken.conflicts(job.need.locks)]
        taken.add(other, shared)
        if shared and taken.conflicts(places):
            return True
        if "/" in program and not all(lock.startswith(PATH) for lock in shared):
            return True
    return False


def _enter(job: Job, command: list[str], policy: Policy, progress: Progress) -> Place:
    """Takes a rank: the present time, or the one that was kept for this command."""
    if policy.fixes_the_limit:
        limit, source = policy.limit(Snapshot(job.arrived_s))
    else:
        from gated.folders.scan import Scan

        limit, source = policy.limit(Scan(policy.gate).snapshot)
    if policy.fault:
        progress.notices.append(f"{policy.fault}; the daemon's last good settings apply")
    if (wanted := policy.variables.get("slots", limit)) != limit and not job.ties.marker:
        progress.notices.append(f"IOS_GATE_MAX={wanted} is overruled: the limit is {limit}, from {source}")
    # Just long enough to tell the commands of five minutes apart, so that it says little about a password.
    mark = digest("\0".join([job.origin.cwd, *command]), 3)
    rank_ns = time.monotonic_ns()
    rank_ns = min(rank_ns, kept.take(policy.gate, mark) or rank_ns)  # a rank of an earlier boot may lie ahead
    return Place(policy.gate, replace(job, name=make_name(rank_ns, job.id, mark), limit=limit))


def _give_up(line: Line, forks: Forks, *, keep: bool) -> None:
    with suppress(OSError):  # what can't be removed is cleared away by others once the flock is free
        line.place.give_up(keep=keep)
    line.changed("leave")
    forks.dismiss()
    line.close()
