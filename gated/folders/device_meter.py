"""The simulators' part in the measurement of a job."""

import os
import time

from gated import host, tools
from gated.folders import devices, records
from gated.folders.gate import Gate
from gated.folders.holders import Holders
from gated.host import simulators
from gated.lean import Iterable, Value
from gated.rules.devices import Device, meant_by
from gated.rules.holder import Running, Usage
from gated.rules.lock_names import MEMBER


class DeviceUsage(Value):
    is_driving: bool = False  # it runs a tool that drives a simulator, or has done so
    has_booted: bool = False
    is_hidden: bool = False
    cpu_s: float = 0.0  # of all that it may be using
    warm_cpu_s: float = 0.0  # of those that were up before it
    booted_mib: float = 0.0  # of the others


def measure(gate: Gate, holder: Running, command_lines: Iterable[list[str]], last: Usage) -> DeviceUsage:
    """Where in doubt it counts a device, since a busy test must not be called idle."""
    uses = [use for line in command_lines if (use := use_of(line)).drives]
    is_driving = bool(uses or last.driving_s or holder.job.need.drives_a_device)
    was_told = bool(records.note(gate, holder.name, records.BOOTED))
    if not (is_driving or any(lock.startswith(MEMBER) for lock in holder.locks)):
        return DeviceUsage(has_booted=was_told)
    known = simulators.listing()
    up = [each for each in known if each.is_booted]
    words = [word for use in uses for word in use.boots]
    is_booting = not all(meant_by(word, up) for word in words)
    named = [*(device for word in words for device in meant_by(word, known)), *devices.locked_by(holder, known)]
    if is_driving and (unnamed := [each for each in up if each not in named and (each.is_clone or not named)]):
        others = [each for each in Holders(gate).all if holder.name not in (each.name, *each.share.ancestors)]
        named += [each for each in unnamed if not devices.user_of(each, others, known)]
    own = [each for each in up if each in named]
    seen = devices.measure(gate, own)
    age_s = time.monotonic() - holder.claim.started_s
    new, warm = _split(own if seen is None else seen, age_s)
    return DeviceUsage(
        is_driving,
        has_booted=was_told or is_booting or bool(new),
        is_hidden=seen is None,
        cpu_s=sum(each.cpu_s for each in new + warm),
        warm_cpu_s=sum(each.cpu_s for each in warm),
        booted_mib=sum(each.memory_mib for each in new),
    )


def _split(own: list[Device], age_s: float) -> tuple[list[Device], list[Device]]:
    """Returns those that were booted since the job began, and the rest."""
    return [each for each in own if each.up_s < age_s], [each for each in own if each.up_s >= age_s]


def use_of(line: list[str]) -> tools.DeviceUse:
    """The tool may come after an interpreter, or after xcrun."""
    at = next((index for index, word in enumerate(line) if os.path.basename(word) in ("xcodebuild", "simctl")), None)
    return tools.DeviceUse() if at is None else tools.read(line[at:]).devices()


def added_cpu_s(now: DeviceUsage, last: Usage, length_s: float) -> float:
    """Returns what warm devices have used since the last measurement.

    One that has only now joined brings its whole past.
    """
    used_s = now.warm_cpu_s - last.warm_cpu_s if last.warm_cpu_s else 0.0
    return min(max(0.0, used_s), length_s * host.cores())
