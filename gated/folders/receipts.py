"""A receipt for each `gatectl acquire`, until `gatectl release` undoes it or the watched process ends.

A hold's own record says nothing of an acquire that failed, or of a hold that has been lost. `release` needs both.
"""

import os
import time

from gated import codec, host, text, wire
from gated.folders import evidence, files
from gated.folders.gate import Gate
from gated.lean import Iterable, Value, replace, suppress
from gated.rules.job import Job, Relations, shells_of
from gated.rules.liveness import Evidence, judge
from gated.rules.nesting import began_before

LOST = ".lost"  # ends the name of a lost hold's receipt, so that a call need not read the others
_KEPT_S = 86_400.0  # a lost hold's, since later steps may know its id even when the watched process has ended


class Receipt(Value):
    STORED_AS = (("pid_namespace", "space"), ("start_time", "stamp"))

    id: str
    shells: tuple[int, ...]
    pid_namespace: str
    start_time: float
    asked_s: float
    relations: Relations = Relations()
    lost: str = ""  # how the hold was lost, as a message


def _path(gate: Gate, receipt: Receipt) -> str:
    return f"{gate.receipts}/{receipt.id}{LOST if receipt.lost else ''}"


def _write(gate: Gate, receipt: Receipt) -> None:
    os.makedirs(gate.receipts, 0o700, exist_ok=True)
    files.replace(_path(gate, receipt), wire.pack(codec.flatten(receipt)))


def own_relations() -> Relations:
    """Returns where this process comes from."""
    lineage = host.lineage()
    return Relations(text.plain(os.environ.get("GATE_JOB", ""))[:20], lineage, descent=host.descent(lineage))


def issue(gate: Gate, hold_id: str, watched: int) -> None:
    """Writes the receipt of this process's acquire, before that can fail.

    Also clears away the receipts that nobody can need.
    """
    for receipt in listing(gate):
        has_ended = (
            judge(Evidence(seen=host.sight(receipt.shells[-1:], receipt.pid_namespace), since=receipt.start_time))
            == "dead"
        )
        if has_ended and not (receipt.lost and (files.age_s(_path(gate, receipt)) or 0) < _KEPT_S):
            discard(gate, receipt.id)
    relations = own_relations()
    _write(
        gate,
        Receipt(
            hold_id,
            shells_of(relations.lineage, watched),
            host.pid_namespace(),
            host.start_time_now(),
            time.monotonic(),
            relations,
        ),
    )


def of_hold(job: Job, start_time: float) -> Receipt:
    return Receipt(job.id, job.shells, job.pid_namespace, start_time, job.arrived_s, job.relations)


def record_loss(gate: Gate, job: Job, start_time: float, cause: str) -> None:
    title = "the hold" if job.origin.label == "hold" else f"the hold {job.origin.label}"
    with suppress(OSError):  # a full disk must not keep the hold from ending
        _write(gate, replace(of_hold(job, start_time), lost=f"{title} ({job.id}) was lost: {cause}"))
        files.unlink(f"{gate.receipts}/{job.id}")


def discard(gate: Gate, hold_id: str) -> None:
    for name in (hold_id, hold_id + LOST):
        files.unlink(f"{gate.receipts}/{name}")


def listing(gate: Gate, suffix: str = "") -> list[Receipt]:
    """A lost hold's comes after its plain one, if both are there."""
    found = []
    for name in sorted(files.names(gate.receipts)):
        if name.endswith(suffix) and name.removesuffix(LOST).isalnum():
            with suppress(ValueError):  # it has just been discarded
                receipt = codec.unflatten(Receipt, wire.unpack(files.read(f"{gate.receipts}/{name}") or b""))
                found += [receipt] if receipt.id == name.removesuffix(LOST) else []
    return found


def callers(receipts: Iterable[Receipt], relations: Relations) -> list[Receipt]:
    """Returns those of the caller's own shells: the nearest shell's first, and of one shell the latest first."""
    found, pids = [], (os.getpid(), *relations.lineage)  # a shell may exec its last command
    for receipt in receipts:
        shell = evidence.nearest_shell(receipt.shells, receipt.pid_namespace, receipt.start_time)
        is_above = (
            receipt.pid_namespace == host.pid_namespace() and shell in pids and host.lives(shell, receipt.start_time)
        )
        if receipt.id == relations.parent_id:
            found.append((0, receipt))
        elif is_above and not began_before(relations, receipt.relations, shell):
            found.append((pids.index(shell), receipt))
    return [receipt for _, receipt in sorted(found, key=lambda pair: (pair[0], -pair[1].asked_s))]
