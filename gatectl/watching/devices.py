"""The booted simulators, for `status` and `top`."""

from collections.abc import Sequence
from typing import Any

from gatectl import output
from gatectl.output import words
from gatectl.watching.columns import Cells
from gated import text
from gated.folders import devices
from gated.folders.gate import Gate
from gated.host import simulators
from gated.rules.holder import Holder

HEADINGS = ["SIMULATOR", "ID", "MEMORY", "USE"]


def booted(gate: Gate, holders: Sequence[Holder]) -> tuple[list[dict[str, Any]], set[int]]:
    """Returns a row for each, and the pids of all their processes."""
    known = simulators.listing()
    up = [each for each in known if each.is_booted]
    up = devices.measure(gate, up) or up
    rows = []
    for device in up:
        user = devices.possible_user_of(device, holders, known)
        rows.append(
            {
                "id": text.plain(device.id),
                "name": text.plain(device.name),
                "runtime": text.plain(device.runtime),
                "clone": device.is_clone,
                "memory_bytes": round(device.memory_mib * 2**20) or None,
                "job": user and user.tag.id,
                "label": user and text.plain(user.tag.label),
                "idle_seconds": None if user else round(devices.idle_s(gate, device), 1),
            }
        )
    return rows, {pid for each in up for pid in each.pids}


def cells(device: dict[str, Any]) -> Cells:
    memory = output.size(device["memory_bytes"]) if device["memory_bytes"] else ""
    if device["job"]:
        use = words(f"{device['label']} ({device['job']})")
    else:
        use = words(f"idle for {text.span(device['idle_seconds'])}", "yellow")
    return [device["name"], (device["id"], device["id"][:8]), memory, use]
