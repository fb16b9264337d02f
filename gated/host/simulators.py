"""The simulators of this account, from their folders. `simctl` would fail in the agents' sandboxes.

Each booted device is a tree of processes under a launchd_sim, which descends from no job. They are measured, and never
signalled: the user may have booted the device, and the next job may want it warm.
"""

import os
import time

from gated import host
from gated.lean import Any, Sequence, replace, suppress
from gated.rules.devices import Device

_DEVICES, _CLONES = "~/Library/Developer/CoreSimulator/Devices", "~/Library/Developer/XCTestDevices"
_BOOTING, _BOOTED = 2, 3
_parsed: dict[str, tuple[bytes, dict[str, Any]]] = {}  # by path


def listing() -> list[Device]:
    """The list is empty if there are none, or their folder cannot be read."""
    found = []
    for device_set in (_DEVICES, _CLONES):
        with suppress(OSError):
            folders = sorted(each.path for each in os.scandir(os.path.expanduser(device_set)))
            found += [device for folder in folders if (device := _read(folder, is_clone=device_set == _CLONES))]
    return found


def _read(folder: str, *, is_clone: bool) -> Device | None:
    import plistlib  # it is slow to load

    path = f"{folder}/device.plist"
    # Any error means that it is no device. plistlib has one for each kind of damage.
    with suppress(Exception), open(path, "rb") as file:
        if (data := file.read()) != _parsed.get(path, [None])[0]:
            _parsed[path] = data, plistlib.loads(data)
        facts = _parsed[path][1]
        platform, *numbers = str(facts.get("runtime", "")).rpartition(".")[2].split("-")  # of SimRuntime.iOS-26-0
        runtime = ".".join(numbers[:2])
        is_booted, status = facts.get("state") in (_BOOTING, _BOOTED), os.fstat(file.fileno())
        device = Device(str(facts["UDID"]), str(facts["name"]), runtime, is_booted, is_clone, folder, platform)
        if not facts.get("isDeleted"):
            return replace(
                device, up_s=abs(time.time() - status.st_mtime), boots=(f"{device.id} {status.st_mtime_ns}",)
            )
    return None


def measured(devices: Sequence[Device]) -> list[Device] | None:
    """Returns the same, with what their processes use. None if a sandbox hides those."""
    if not devices:
        return []
    if (table := host.table()) is None:
        return None
    launchds = {pid for pid, process in table.items() if process.name == "launchd_sim"}
    roots = {_folder_of(pid): pid for pid in launchds if table[pid].parent not in launchds}  # a fork keeps the name
    # A launchd_sim shows no arguments while it ends, either. That hides nothing if each of these has its own.
    if None in roots and not all(os.path.realpath(each.folder) in roots for each in devices):
        return None
    found, children = [], host.children_in(table)
    for device in devices:
        if root := roots.get(os.path.realpath(device.folder)):
            pids = host.descendants([root], children)
            costs = [cost for pid in pids if (cost := host.cost(pid))]
            memory_mib, cpu_s = sum(each.memory_bytes for each in costs) / 2**20, sum(each.cpu_s for each in costs)
            up_s = host.start_time_now() - table[root].started
            boots = (*device.boots, f"{device.id} {root} {table[root].started}")
            device = replace(device, up_s=up_s, boots=boots, pids=tuple(pids), memory_mib=memory_mib, cpu_s=cpu_s)
        found.append(device)
    return found


def _folder_of(launchd_sim: int) -> str | None:
    """Returns None if its arguments are hidden."""
    if (arguments := host.arguments(launchd_sim)) is None:
        return None
    parts = (each.partition("/data/var/run/launchd_bootstrap") for each in arguments)
    return next((os.path.realpath(folder) for folder, found, _ in parts if found), "")
