"""The platform layer: all that differs between macOS and Linux, and what is known about processes.

A question about processes is answered with None where the system will not say, which never means "none".
"""

import os
import select
import sys
import time

from gated.host.process import Process
from gated.lean import Iterable, suppress
from gated.rules.liveness import Evidence, Sighting, judge
from gated.text import fold

if sys.platform == "darwin":
    from gated.host import darwin as _system
else:
    from gated.host import linux as _system

ADOPTS_ORPHANS = sys.platform != "darwin"
DEFAULT_LOCK_DIR = _system.DEFAULT_LOCK_DIR
IGNORES_CASE = _system.IGNORES_CASE
MAXRSS_BYTES = _system.MAXRSS_BYTES
NO_ROUTE_ADVICE = _system.NO_ROUTE_ADVICE
REPORTED_SIGNALS = _system.REPORTED_SIGNALS
TICK_S = _system.TICK_S
adopt_orphans = _system.adopt_orphans
arguments = _system.arguments
available_memory_bytes = _system.available_memory_bytes
become_utility = _system.become_utility
confined = _system.confined
cores = _system.cores
cost = _system.cost
cpu_ticks = _system.cpu_ticks
cpu_s = _system.cpu_s
default_gate_dir = _system.default_gate_dir
ended_child = _system.ended_child
group_pids = _system.group_pids
inspect = _system.inspect
is_write_end = _system.is_write_end
machine = _system.machine
memory_critical = _system.memory_critical
oversees = _system.oversees
peer_uid = _system.peer_uid
pids = _system.pids
pipe_name = _system.pipe_name
pid_namespace = _system.pid_namespace
start_time_now = _system.start_time_now
startup_variable = _system.startup_variable
threads = _system.threads
total_memory_bytes = _system.total_memory_bytes
variable = _system.variable
written_files = _system.written_files

_WALL_SLACK_S = 60.0  # a file's time is on a clock that can be set


def real_path(path: str) -> str:
    """Returns the one spelling of a path that its lock has."""
    return fold(os.path.realpath(path)) if IGNORES_CASE else os.path.realpath(path)


def start_time_of(wall_time: float) -> float:
    """Returns the latest that a process can have started if it wrote a file at `wall_time`."""
    return start_time_now() - (time.time() - wall_time) + _WALL_SLACK_S


def local_pids(where: str, pids: tuple[int, ...]) -> tuple[int, ...] | None:
    """Returns what pids recorded in the pid namespace `where` are called here.

    None if that cannot be seen from here.
    """
    return pids if where in (pid_namespace(), "") else _system.translate(where, pids)


def sight(pids: tuple[int, ...], where: str = "") -> tuple[Sighting, ...] | None:
    """Returns those of the pids that exist. None if their pid namespace cannot be seen from here."""
    local = local_pids(where, pids)
    return None if local is None else tuple(_sighting(pid) for pid in local if pid and _exists(pid))


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:  # a sandbox refuses this for every process outside it
        return not isinstance(error, ProcessLookupError)
    return True


def _sighting(pid: int) -> Sighting:
    process = inspect(pid)
    return Sighting(process.started, process.zombie) if process else Sighting()


def lives(pid: int, since: float) -> bool:
    """Says whether the process that had `pid` at the start time `since` is still there."""
    return judge(Evidence(seen=sight((pid,)), since=since)) != "dead"


def runs_in_a_sandbox() -> bool:
    """Seatbelt may hide nothing. But it refuses signals to whatever started it, though that is the same user's."""
    return confined() or not oversees(pid_namespace()) or any(map(_system.is_out_of_reach, lineage()))


def lower_priority(pid: int, nice: int) -> bool:
    """Says whether that changed anything."""
    changed = False
    for each in threads(pid):
        with suppress(OSError):  # it has ended, or a sandbox refuses
            if os.getpriority(os.PRIO_PROCESS, each) < nice:
                os.setpriority(os.PRIO_PROCESS, each, nice)
                changed = True
    return changed


def has_children() -> bool:
    """A shell that execs its last command leaves it the children that it had."""
    with suppress(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)
        return True
    return False


def table() -> dict[int, Process] | None:
    """Returns all live processes, by pid."""
    if (listed := pids()) is None:
        return None
    return {pid: process for pid in listed if (process := inspect(pid)) and not process.zombie}


def children_in(processes: dict[int, Process]) -> dict[int, list[int]]:
    """Returns the pids of each one's children."""
    children: dict[int, list[int]] = {pid: [] for pid in processes}
    for pid, process in processes.items():
        if process.parent in children:
            children[process.parent].append(pid)
    return children


def descendants(roots: Iterable[int], children: dict[int, list[int]]) -> list[int]:
    """Returns the roots that live, and then all below them, each parent before its children."""
    found = [pid for pid in dict.fromkeys(roots) if pid in children]
    seen = set(found)
    for pid in found:  # which grows meanwhile
        new = [each for each in children[pid] if each not in seen]
        found += new
        seen.update(new)
    return found


def name_of(pid: int) -> str:
    """Returns the name by which it was called, or "" if it has ended."""
    return _system.name_of(pid, process) if (process := inspect(pid)) else ""


def lineage(parent: int | None = None) -> tuple[int, ...]:
    """Returns `parent`, its own parent, and so on. By default it starts with this process's parent."""
    found: list[int] = []
    pid = os.getppid() if parent is None else parent
    while pid > 1 and pid not in found:
        found.append(pid)
        process = inspect(pid)
        pid = process.parent if process else 0
    return tuple(found)


def descent(above: tuple[int, ...]) -> tuple[tuple[float, int], ...]:
    """Returns for each process of this one's lineage, when its child on the way here began, and that child's pid."""
    found = []
    for pid in (os.getpid(), *above[:-1]):
        if not (process := inspect(pid)):
            break
        found.append((process.started, pid))
    return tuple(found)


def pipes_in(above: tuple[int, ...]) -> tuple[str, ...]:
    """Returns the pipes that lead here: to stdin, through programs such as `grep`, or to a program `above`, such as
    `xargs`.
    """
    found = [name] if (name := pipe_name(os.getpid(), 0)) else []
    poll = select.poll()
    poll.register(0, select.POLLHUP)
    if found and not poll.poll(0):  # or else its writers have gone
        listed = pids() or group_pids(os.getpgrp()) or ()
        stages = [(pipe_name(pid, 1), pipe_name(pid, 0)) for pid in listed if _is_in_this_session(pid)]
        for name in found:  # which grows meanwhile
            found += {source for output, source in stages if output == name and source} - {*found}
    found += [pipe_name(pid, 0) for pid in above if _is_in_this_session(pid)]
    return tuple(dict.fromkeys(filter(None, found)))


def _is_in_this_session(pid: int) -> bool:
    with suppress(OSError):  # it has ended
        return os.getsid(pid) == os.getsid(0)
    return False


def load() -> float | None:
    with suppress(OSError):
        return os.getloadavg()[0]
    return None
