"""The record of the orphans that each ended job has left, in `left/ID`. Only `gatectl leftovers` acts on it."""

import os
import time

from gated import codec, host, wire
from gated.folders import devices, files, records
from gated.folders.gate import Gate
from gated.folders.holders import Holders
from gated.host import simulators
from gated.host.tree import Tree, is_gate_run
from gated.lean import Value, suppress
from gated.rules.holder import Running
from gated.rules.job import Origin


class Left(Value):
    STORED_AS = (("pid_namespace", "space"),)

    job_id: str
    origin: Origin
    ended_at: float  # on the wall clock
    pid_namespace: str
    ancestors: tuple[str, ...] = ()  # the jobs that it was nested in, which may go on using these
    processes: tuple[tuple[int, float], ...] = ()  # each pid with its start time
    boots: tuple[str, ...] = ()  # of simulators, as in `Device.boots`


def note(gate: Gate, holder: Running, tree: Tree | None, *, has_booted: bool) -> None:
    """`tree` has just been traced, if the job may have left a process."""
    found = (tree.members | tree.servers) if tree else {}
    processes = [(pid, started) for pid, started in found.items() if _is_left(pid, started)]
    boots = _boots(gate, holder) if has_booted else ()
    if processes or boots:
        job = holder.job
        left = Left(job.id, job.origin, time.time(), job.pid_namespace, holder.share.ancestors, tuple(processes), boots)
        os.makedirs(gate.left, 0o700, exist_ok=True)
        files.replace(f"{gate.left}/{job.id}", wire.pack(codec.flatten(left)))


def has_booted(gate: Gate, holder: Running) -> bool:
    return holder.share.size.must_boot or bool(records.read_usage(gate, holder.name).booted_s)


def _is_left(pid: int, started: float) -> bool:
    """A call that has outlived its job is a job itself."""
    process = host.inspect(pid)
    return bool(process and process.started == started and not process.zombie and not is_gate_run(pid, process.name))


def _boots(gate: Gate, holder: Running) -> tuple[str, ...]:
    """Returns the boots of the devices that came up in the job's time, and that it named.

    If it named none, those that are nobody's.
    """
    known, others = simulators.listing(), [each for each in Holders(gate).all if each.name != holder.name]
    up = [each for each in known if each.is_booted]
    own = [each for each in up if devices.user_of(each, [holder], known)]
    if not holder.job.need.devices:
        own = [each for each in up if not devices.user_of(each, others, known)]
    age_s = time.monotonic() - holder.claim.started_s + host.TICK_S
    return tuple([each.boots[-1] for each in simulators.measured(own) or own if each.up_s <= age_s])


def listing(gate: Gate) -> list[Left]:
    """Returns the earliest first."""
    found = []
    for name in filter(str.isalnum, files.names(gate.left)):
        with suppress(ValueError):  # it is damaged, so it ties nothing to a job
            found.append(codec.unflatten(Left, wire.unpack(files.read(f"{gate.left}/{name}") or b"")))
    return sorted(found, key=lambda each: each.ended_at)


def forget(gate: Gate, left: Left) -> None:
    with suppress(OSError):  # a sandbox may only read
        files.unlink(f"{gate.left}/{os.path.basename(left.job_id)}")
