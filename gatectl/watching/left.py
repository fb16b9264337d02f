"""What ended jobs have left running, and whether anybody is using it."""

import os
import socket
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gatectl import readings
from gatectl.watching.processes import Processes, cores_used, memory_bytes
from gated import host, tools
from gated.folders import device_meter, devices, kept, leftovers
from gated.folders.gate import Gate
from gated.folders.leftovers import Left
from gated.host import simulators
from gated.host.tree import is_gate_run
from gated.rules.devices import Device, meant_by
from gated.rules.holder import Holder, Running
from gated.rules.snapshot import Snapshot
from gated.tools import servers

_BUSY_CORES = 0.1  # a server or a simulator that has nothing to do uses less


@dataclass
class Leftover:
    """A process with all below it, or a simulator."""

    by: Left
    name: str
    pids: list[int] = field(default_factory=list)
    device: Device | None = None
    memory_bytes: int = 0
    is_in_use: bool = False

    @property
    def id(self) -> str:
        return self.device.id if self.device else str(self.pids[0])

    @property
    def age_s(self) -> float:
        return max(0.0, time.time() - self.by.ended_at)


def find(gate: Gate, processes: Processes, holders: Sequence[Holder]) -> list[Leftover]:
    """Returns the leftovers, the largest first. It also forgets the jobs of which nothing is left."""
    records = [each for each in leftovers.listing(gate) if each.pid_namespace == host.pid_namespace()]
    if not records:
        return []
    up = devices.booted()
    measured = simulators.measured(up)
    up, sees_all = measured or up, bool(processes.table) and measured is not None
    of_jobs = {*processes.tree(each.pid for each in holders if not (isinstance(each, Running) and each.job.is_hold))}
    of_devices = {pid for each in up for pid in each.pids}
    tied: dict[int, Left] = {}  # the job of each process. If jobs were nested, it is the outermost, which ended last
    found: dict[str, Leftover] = {}
    for record in records:
        alive = [pid for pid, started in record.processes if processes.has(pid, started) and pid not in of_devices]
        booted = [each for each in up if not {*record.boots}.isdisjoint(each.boots)]
        tied |= dict.fromkeys(alive, record)
        found |= {each.id: Leftover(record, f"simulator {each.name}", [*each.pids], each) for each in booted}
        if sees_all and not (alive or booted):
            leftovers.forget(gate, record)
    for pid in (pid for pid in tied if pid not in of_jobs and tied.keys().isdisjoint(processes.above(pid))):
        tree = processes.tree([pid])
        # What has started on a terminal since the job's end is the user's own, as an editor in a tmux session is.
        has_a_guest = any(each not in tied and processes.table[each].terminal for each in tree)
        found[str(pid)] = Leftover(tied[pid], processes.label(pid), tree, is_in_use=has_a_guest)
    for each in found.values():
        each.memory_bytes = memory_bytes(each.pids)
    return sorted(found.values(), key=lambda each: -each.memory_bytes)


def find_those_in_use(gate: Gate, found: list[Leftover], processes: Processes, snapshot: Snapshot) -> None:
    """Being busy counts only for a server or a simulator. Anything else that spins is what the owner wants to end."""
    holders = snapshot.holders
    left = {pid for each in found for pid in each.pids}
    others = {pid: line for pid, line in processes.lines.items() if pid not in left and processes.call(pid)}
    running = {each.name for each in holders}
    callers = {os.getpid(), *(each.pid for each in holders)}
    worktrees = {each.job.origin.work_folder for each in holders if isinstance(each, Running)}
    worktrees |= {each.job.origin.work_folder for each in snapshot.queue}
    worktrees |= {job.origin.work_folder for job, _ in kept.listing(gate)}  # Its agent is about to try again.
    for each, cores in zip(found, cores_used([each.pids for each in found]), strict=True):
        each.is_in_use |= not running.isdisjoint(each.by.ancestors)
        if each.device:
            each.is_in_use |= cores > _BUSY_CORES or _is_driven(each.device, [*others.values()], holders)
            continue
        each.is_in_use |= any(pid in callers or is_gate_run(pid, processes.table[pid].name) for pid in each.pids)
        ends = [end for pid in each.pids for end in readings.connections(pid)]
        # A job beside it may be between two requests, or still be waiting for its turn.
        listens = any(map(_listens, ends))
        each.is_in_use |= _has_a_connection(ends) or (listens and each.by.origin.work_folder in worktrees)
        top = each.pids[0]
        kinds = list(servers.matching(processes.table[top].name, processes.lines[top], is_detached=True))
        served = {tool for kind in kinds for tool in kind.serves.split()}
        has_a_client = any(
            served & tools.working_elsewhere("", line) or served & {tools.read(line).name} for line in others.values()
        )
        each.is_in_use |= has_a_client or (bool(kinds) and cores > _BUSY_CORES)


def _is_driven(device: Device, lines: list[list[str]], holders: Sequence[Holder]) -> bool:
    """A test that names no device may be on any."""
    uses = [use for line in lines if (use := device_meter.use_of(line)).drives]
    is_named = any(not use.boots or any(meant_by(word, [device]) for word in use.boots) for use in uses)
    return is_named or bool(devices.possible_user_of(device, holders, simulators.listing()))


def _listens(end: Any) -> bool:
    has_no_listening_state = end.family == socket.AF_UNIX or end.type == socket.SOCK_DGRAM
    return bool(end.laddr) if has_no_listening_state else end.status == "LISTEN"


def _has_a_connection(ends: list[Any]) -> bool:
    """Says whether these sockets, of one leftover, connect it with another program. Either side may have begun that."""
    paths = [end.laddr for end in ends if end.family == socket.AF_UNIX and end.laddr]
    is_a_path_shared = len(paths) > len({*paths})  # each accepted connection has the path of its listener
    established = [end for end in ends if end.status == "ESTABLISHED"]
    own_ends = {(end.laddr.port, end.raddr.port) for end in established}
    return is_a_path_shared or any((remote, local) not in own_ends for local, remote in own_ends)
