"""What xcodebuild's and simctl's command lines say about simulators."""

import os

from gated.rules.devices import EVERY_DEVICE, RUNTIME
from gated.tools import Call, DeviceUse
from gated.tools.tool import HELP, Tool

TESTS = {"test", "test-without-building"}


def fields(destination: str) -> dict[str, str]:
    return {key.strip(): value.strip() for key, _, value in (each.partition("=") for each in destination.split(","))}


def spelling(destination: str) -> str:
    """Returns the id, or else the name and any version. Empty if it names no device."""
    given = fields(destination)
    if given.get("platform") == "macOS":
        return ""
    if given.get("id") or not given.get("name"):
        return given.get("id", "")
    major, minor, *_ = [*given.get("OS", "").split("."), "0"]  # 18.3.1 replaces 18.3, and `latest` may be any
    return f"{given['name']}{RUNTIME}{major}.{minor}" if major.isdigit() else given["name"]


def may_be_a_simulator(destination: str) -> bool:
    return "simulator" in fields(destination).get("platform", "simulator").lower()


def of_xcodebuild(call: Call) -> DeviceUse:
    if TESTS.isdisjoint(call.words):
        return DeviceUse()
    destinations = call.options.get("-destination", [])
    simulated = list(filter(may_be_a_simulator, destinations))
    drives = bool(simulated) or not destinations
    return DeviceUse(
        locks=tuple(filter(None, map(spelling, destinations))),
        boots=tuple(each for each in map(spelling, simulated) if each not in ("", EVERY_DEVICE)),
        drives=drives,
        makes_clones=bool(simulated) and _tests_in_parallel(call),
    )


def _tests_in_parallel(call: Call) -> bool:
    """A scheme can turn that on too, which shows only once it has run."""
    workers = call.value("-parallel-testing-worker-count", "-maximum-parallel-testing-workers")
    switch = call.value("-parallel-testing-enabled").upper()
    return switch == "YES" or (switch != "NO" and workers not in ("", "0", "1"))


def _of_simctl(call: Call) -> DeviceUse:
    """xcodebuild sees no other set of devices than the usual one, and its own `testing`."""
    named = tuple(call.operands[1:])
    if call.heavy:
        return DeviceUse(locks=named[:1], boots=named[:1], drives=True)
    is_shared = os.path.basename(call.value("--set").rstrip("/")) in ("", "testing", "Devices", "XCTestDevices")
    return DeviceUse(locks=tuple(each for each in named if is_shared and each != "unavailable"))


SIMCTL = Tool(
    heavy="boot bootstatus",
    chores="shutdown erase delete",
    skip=HELP,
    valued="--set --profiles",
    clusters=True,
    passes=lambda call: len(call.operands) < 2 or (call.words == ["bootstatus"] and not call.has("-b")),
    devices=_of_simctl,
)
