"""Which processes are a simulator's. Each booted device is a tree under a launchd_sim, which descends from no job.

They are measured, and never signalled: the user may have booted the device, and the next job may want it warm.
"""

import os

from gated.host.process import Process
from gated.lean import Collection, suppress
from gated.text import fold

_CLONES = "XCTestDevices"  # where parallel testing makes copies of its device, with ids of their own


def pids(devices: Collection[str], booted: dict[int, str], table: dict[int, Process]) -> list[int]:
    """`booted` has the pid of each launchd_sim, with its device's folder."""
    below: dict[int, list[int]] = {}
    for pid, process in table.items():
        below.setdefault(process.parent, []).append(pid)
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
    import plistlib  # it is slow to load
    from xml.parsers.expat import ExpatError

    with suppress(OSError, ValueError, ExpatError, KeyError), open(f"{folder}/device.plist", "rb") as file:
        return fold(plistlib.load(file)["name"])
    return ""
