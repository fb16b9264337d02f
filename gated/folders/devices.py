"""What the gate knows of simulators beyond their own folders.

devices/ID      is touched when a job that used that device ends
devices/memory  has the MiB of the largest booted device, as last measured
"""

import os
import time

from gated import text
from gated.folders import files
from gated.folders.gate import Gate
from gated.host import simulators
from gated.lean import Sequence, suppress
from gated.rules.devices import SETTLED_S, USUAL_MIB, Device, meant_by, originals_of
from gated.rules.holder import Holder, Running
from gated.rules.lock_names import MEMBER, member_locks
from gated.rules.lock_table import LockTable

_FRESH_S = 1.0  # a measurement reads every process


def booted() -> list[Device]:
    return [each for each in simulators.listing() if each.is_booted]


def measure(gate: Gate, devices: Sequence[Device]) -> list[Device] | None:
    """Returns None if a sandbox hides their processes."""
    found = simulators.measured(devices)
    typical = (each for each in found or () if each.up_s >= SETTLED_S and "Watch" not in each.name)
    if largest_mib := max((each.memory_mib for each in typical), default=0):
        with suppress(OSError):  # the disk is full
            os.makedirs(gate.devices, 0o700, exist_ok=True)
            files.replace(f"{gate.devices}/memory", b"%.0f" % largest_mib)
    return found


def usual_mib(gate: Gate) -> float:
    return text.number((files.read(f"{gate.devices}/memory") or b"").decode(errors="replace")) or USUAL_MIB


class Booted:
    """For whoever decides, which may be many times a second. Only the measurements may be a moment old."""

    def __init__(self, gate: Gate) -> None:
        self._gate, self._at_s = gate, 0.0
        self._last: list[Device] = []

    def read(self) -> tuple[tuple[Device, ...], tuple[Device, ...]]:
        """Returns those that are booted, and those that are shut down."""
        known = simulators.listing()
        devices = [each for each in known if each.is_booted]
        are_the_same = [each.id for each in devices] == [each.id for each in self._last]
        if not are_the_same or time.monotonic() > self._at_s + _FRESH_S:
            self._last, self._at_s = measure(self._gate, devices) or devices, time.monotonic()
        return tuple(self._last), tuple(each for each in known if not each.is_booted)


def locked_by(holder: Holder, devices: Sequence[Device]) -> list[Device]:
    words = (lock.removeprefix(MEMBER) for lock in holder.locks if lock.startswith(MEMBER))
    return [device for word in words for device in meant_by(word, devices)]


def user_of(device: Device, holders: Sequence[Holder], devices: Sequence[Device]) -> Holder | None:
    """Returns the job that has its lock."""
    locks = member_locks(tuple(each.spelling for each in originals_of(device, devices)))
    for holder in holders:
        (held := LockTable()).add(holder, holder.locks)
        if held.conflicts(locks):
            return holder
    return None


def possible_user_of(device: Device, holders: Sequence[Holder], devices: Sequence[Device]) -> Holder | None:
    """A test that names no device may be on any."""
    jobs = (each for each in holders if isinstance(each, Running))
    unnamed = (each for each in jobs if each.job.need.drives_a_device and not each.job.need.devices)
    return user_of(device, holders, devices) or next(unnamed, None)


def note_a_use(gate: Gate, holder: Holder) -> None:
    if any(lock.startswith(MEMBER) for lock in holder.locks):
        for device in locked_by(holder, booted()):
            os.makedirs(gate.devices, 0o700, exist_ok=True)
            files.touch(_last_use_file(gate, device))


def idle_s(gate: Gate, device: Device) -> float:
    """Returns the time since its last job ended, or else since its boot."""
    since_a_job_s = files.age_s(_last_use_file(gate, device))
    return device.up_s if since_a_job_s is None else min(device.up_s, since_a_job_s)


def _last_use_file(gate: Gate, device: Device) -> str:
    return f"{gate.devices}/{os.path.basename(device.folder)}"
