"""One call of gate-run, from its options to its status."""

from __future__ import annotations

import os
import time

from gated import launch, settings
from gated.client import request
from gated.client.command import Start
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
from gated.rules.model import Job, Snapshot, make_name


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
    found = "" if options.has_placeholder(options.command[0]) else launch.find(options.command[0])
    signals, progress = Signals(), Progress(quiet=options.quiet)
    line = Line(_enter(job, options.command, policy, progress), policy)
    forks = Forks(Start(options.command, found, umask), line, signals)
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
    forks.command.start(
        request.variables(line.place.holding), request.members(line.place.holding), policy.values["nice"]
    )
    return Run(line, forks, options.max_run_s).run()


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
