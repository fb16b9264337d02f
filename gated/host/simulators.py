"""Which processes are a simulator's. Each booted device is a tree under a launchd_sim, which descends from no job.

They are measured, and never signalled: the user may have booted the device, and the next job may want it warm.
"""

from __future__ import annotations

import os
import plistlib
from xml.parsers.expat import ExpatError

from gated.host import darwin
from gated.lean import TYPE_CHECKING, suppress
from gated.text import fold

if TYPE_CHECKING:
    from collections.abc import Collection

_CLONES = "XCTestDevices"  # where parallel testing makes copies of its device, with ids of their own


def pids(devices: Collection[str]) -> list[int] | None:
    if (listed := darwin.pids()) is None:
        return None
    booted: dict[int, str] = {}
    below: dict[int, list[int]] = {}
    for pid in listed:
        if (process := darwin.inspect(pid)) and not process.zombie:
            below.setdefault(process.parent, []).append(pid)
            if process.name == "launchd_sim":
                booted[pid] = darwin.simulator_folder(pid) or ""
    found = sorted({pid for device in devices for pid in _roots(device, booted)})
    for pid in found:  # which grows meanwhile
        found += below.pop(pid, ())
    return found


def _roots(device: str, booted: dict[int, str]) -> list[int]:
    """Where in doubt it counts a simulator, since a busy test must not be called stalled."""
    named = [pid for pid, folder in booted.items() if device in (fold(os.path.basename(folder)), _name(folder))]
    if not named and list(map(len, device.split("-"))) != [8, 4, 4, 4, 12]:  # an id that is not booted is no riddle
        return list(booted)
    return named + [pid for pid, folder in booted.items() if not folder or _CLONES in folder.split("/")]


def _name(folder: str) -> str:
    with suppress(OSError, ValueError, ExpatError, KeyError), open(f"{folder}/device.plist", "rb") as file:
        return fold(plistlib.load(file)["name"])
    return ""
