"""The coordination of the gated calls in one shell pipeline. They start together, and arrive in any order."""

import os
import select
import time

from gated import explain, host
from gated.folders import bell, records
from gated.folders.gate import Gate
from gated.folders.scan import Scan
from gated.host.tree import is_gate_run
from gated.lean import Callable
from gated.rules.holder import Running
from gated.rules.job import Job
from gated.rules.nesting import JobTree
from gated.tools.wrappers import OF_ONE_COMMAND, SHELLS

# How long another stage has to arrive. If this program was slow to load, the machine is crowded, and it has longer.
_LEAST_PATIENCE_S, _MOST_PATIENCE_S, _LOAD_TIMES = 3.0, 30.0, 30
_POLL_S = 0.02


def let_the_writers_go_first(gate: Gate, job: Job, load_s: float) -> None:
    """With this order, all pipelines take their locks from left to right, and equal ones cannot deadlock.

    It waits only while it has no input, so it loses no time.
    """
    stages = _stages()
    writers = [pid for pid, (_, output) in stages.items() if output in job.relations.reads]
    _wait_while(lambda: not select.select([0], [], [], 0)[0] and _may_yet_arrive(gate, writers), load_s)


def stop_the_readers(gate: Gate, job: Job, load_s: float) -> None:
    """When a call does not run, the gated calls after it must not run on empty input.

    It returns once they have heard. Until this process ends, they see no end of their input.
    """
    if _script_writes_too(job):
        return
    stages, pipes = _stages(), [job.relations.writes]
    for pipe in pipes:  # which grows meanwhile
        pipes += {output for source, output in stages.values() if source == pipe and output} - {*pipes}
    readers = [pid for pid, (source, _) in stages.items() if source in pipes]
    _wait_while(lambda: _may_yet_arrive(gate, readers), load_s)
    snapshot = Scan(gate).snapshot
    names = JobTree(snapshot).downstream(job)
    for name in names:
        records.ring(gate, name, bell.STOP, explain.input_lost(job))
    running = [each.name for each in snapshot.holders if isinstance(each, Running) and each.name in names]
    _wait_while(lambda: any(records.is_locked(gate, name) for name in running), load_s)


def _script_writes_too(job: Job) -> bool:
    """A script that has the same pipe may go on writing, as to a log."""
    callers = (pid for pid in job.relations.lineage if host.name_of(pid) not in OF_ONE_COMMAND)
    return host.pipe_name(next(callers, 0), 1) == job.relations.writes


def _stages() -> dict[int, tuple[str, str]]:
    """Returns by pid the pipes on the stdin and the stdout of the processes that were started beside this one."""
    above = host.lineage()
    found = {pid: host.inspect(pid) for pid in host.pids() or host.group_pids(os.getpgrp()) or ()}
    beside = [pid for pid, process in found.items() if process and process.parent in above]
    return {pid: (host.pipe_name(pid, 0), host.pipe_name(pid, 1)) for pid in beside if pid not in (os.getpid(), *above)}


def _may_yet_arrive(gate: Gate, stages: list[int]) -> bool:
    """Says whether one of these processes looks like a call that is starting, and is not at the gate yet."""
    if not (starting := [pid for pid in stages if _may_be_a_call(pid)]):
        return False
    snapshot = Scan(gate).snapshot
    jobs = [each.job for each in snapshot.queue] + [each.job for each in snapshot.holders if isinstance(each, Running)]
    return not {pid for job in jobs for pid in (job.pid, *job.relations.lineage)}.issuperset(starting)


def _may_be_a_call(pid: int) -> bool:
    """A shell may be a shim, or may have yet to exec. A wrapper such as `timeout` may be starting a call."""
    process = host.inspect(pid)
    if not process or process.zombie:
        return False
    names = [os.path.basename(word).removeprefix("-") for word in host.arguments(pid) or [process.name]]
    return names[0] in SHELLS or "gate-run" in names or is_gate_run(pid, process.name)


def _wait_while(condition: Callable[[], bool], load_s: float) -> None:
    until_s = time.monotonic() + min(max(_LEAST_PATIENCE_S, _LOAD_TIMES * load_s), _MOST_PATIENCE_S)
    while condition() and time.monotonic() < until_s:
        time.sleep(_POLL_S)
